#include "server/render/page/document.h"

#include <openssl/sha.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace hangdog::page {
namespace {

constexpr char kStyle[] =
#include "style.inc"
    ;
constexpr char kViews[] =
#include "views.inc"
    ;
constexpr char kLive[] =
#include "live.inc"
    ;
constexpr char kSaved[] =
#include "saved.inc"
    ;

std::string HashSource(const std::string& text) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return absl::StrCat("'sha256-", absl::Base64Escape(digest), "'");
}

// With no trusted type allowed, the browser itself refuses to turn any string into markup.
std::string Policy(const std::string& script) {
  return absl::StrCat("default-src 'none'; script-src ", HashSource(script), "; style-src ",
                      HashSource(kStyle),
                      "; img-src data:; base-uri 'none'; form-action 'none'; "
                      "require-trusted-types-for 'script'; trusted-types 'none'");
}

std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

// The empty icon keeps a browser from asking for one.
std::string Document(const std::string& head, const std::string& body, const std::string& script) {
  return absl::StrCat("<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n",
                      head,
                      "\n<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                      "<link rel=\"icon\" href=\"data:,\">\n<style>",
                      kStyle, "</style>\n</head>\n<body>\n", body, "\n<script type=\"module\">",
                      script, "</script>\n</body>\n</html>\n");
}

}  // namespace

std::string LiveDocument() {
  return Document("<title>hangdog</title>",
                  "<div id=\"page\"><p class=\"plain\">This page needs JavaScript. "
                  "In a terminal, <code>hangdog status</code> shows the same.</p></div>",
                  absl::StrCat(kViews, kLive));
}

std::string LivePolicy() {
  return Policy(absl::StrCat(kViews, kLive)) + "; connect-src 'self'; frame-ancestors 'none'";
}

std::string SavedDocument(const Saved& saved) {
  const std::string script = absl::StrCat(kViews, kSaved);
  return Document(
      absl::StrCat(R"(<meta http-equiv="Content-Security-Policy" content=")", Policy(script),
                   "\">\n<title>", Escaped(saved.title), "</title>"),
      absl::StrCat(R"(<div id="page"><pre class="plain">)", Escaped(saved.text), "</pre></div>\n",
                   R"(<script id="incidents" type="application/json">)",
                   absl::StrReplaceAll(saved.json, {{"<", "\\u003c"}}), "</script>"),
      script);
}

}  // namespace hangdog::page
