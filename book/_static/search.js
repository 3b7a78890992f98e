// A page opened from a folder may not fetch other pages, so its search lists them without excerpts.
if (location.protocol === "file:") DOCUMENTATION_OPTIONS.SHOW_SEARCH_SUMMARY = false;
// A result that names no section opens at the first word found, and not at the top of a long page.
addEventListener("load", () => {
  if (location.pathname.endsWith("/search.html")) return;
  SphinxHighlight.highlightSearchWords();  // Sphinx skips this, since the theme puts its search on every page
  setTimeout(async () => {
    const found = document.querySelector("article span.highlighted");
    if (!found || location.hash) return;
    await window.MathJax?.startup?.promise;  // typesetting moves the text
    found.closest("details")?.setAttribute("open", "");
    found.scrollIntoView({block: "center"});
  }, 100);
});
