import { markup } from "../markup.ts";

/** Only conveniences: the page is whole without it. */
export const SCRIPT = markup`
const byId = (id) => document.getElementById(id);
const rows = [...document.querySelectorAll("#ports tbody tr")].map((row) => ({
  row,
  text: [...row.cells].slice(0, 5).map((cell) => cell.textContent).join(" ").toLowerCase(),
}));
function filter() {
  const words = byId("search").value.toLowerCase().split(" ");
  const unexpectedOnly = byId("unexpected").checked;
  for (const { row, text } of rows) {
    row.hidden = (unexpectedOnly && "expected" in row.dataset) || !words.every((word) => text.includes(word));
  }
  const shown = rows.filter(({ row }) => !row.hidden).length;
  byId("shown").value = shown === rows.length ? "" : shown + " of " + rows.length;
}
if (rows.length > 0) {
  byId("filters").hidden = false;
  byId("filters").addEventListener("input", filter);
}
addEventListener("hashchange", () => {
  const target = byId(location.hash.slice(1));
  target?.closest("details")?.setAttribute("open", "");
  target?.scrollIntoView();
});
addEventListener("beforeprint", () => {
  for (const folded of document.querySelectorAll("details")) folded.open = true;
});
`;
