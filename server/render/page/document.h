// The two HTML documents, each whole in itself: the live page, and a saved report.
#ifndef HANGDOG_SERVER_RENDER_PAGE_DOCUMENT_H_
#define HANGDOG_SERVER_RENDER_PAGE_DOCUMENT_H_

#include <string>

namespace hangdog::page {

// It holds nothing of any job: its script asks for that.
std::string LiveDocument();

// The Content-Security-Policy under which only the live document's own script and style work.
std::string LivePolicy();

// Each is valid UTF-8, and may hold anything.
struct Saved {
  std::string title;
  // A list of IncidentPage.
  std::string json;
  // Shown where the script may not run.
  std::string text;
};

std::string SavedDocument(const Saved& saved);

}  // namespace hangdog::page

#endif  // HANGDOG_SERVER_RENDER_PAGE_DOCUMENT_H_
