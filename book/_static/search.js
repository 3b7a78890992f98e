// A page opened from a folder may not fetch other pages, so its search lists them without excerpts.
if (location.protocol === "file:") DOCUMENTATION_OPTIONS.SHOW_SEARCH_SUMMARY = false;
// A result that names no section opens at the first word found, and not at the top of a long page.
addEventListener("load", () => setTimeout(() => {
  if (!location.hash) document.querySelector("article span.highlighted")?.scrollIntoView({block: "center"});
}, 100));
