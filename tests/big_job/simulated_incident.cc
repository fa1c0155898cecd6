// simulated_incident SHAPE RANKS: prints the incident of a BigJob as JSON.
#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "server/render/json.h"
#include "tests/big_job/big_job.h"

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    const hangdog::sim::BigJob job(words.at(0), std::stoi(words.at(1)));
    std::cout << hangdog::render::ToJson(job.Incident());
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\nusage: simulated_incident SHAPE RANKS\n";
    return 2;
  }
}
