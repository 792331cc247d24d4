// report.css holds the colours of both themes; the canvas reads them from there.
import { byId } from "./dom.js";

const PALETTE_SIZE = 8;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** @typedef {ReturnType<typeof readColours>} Colours */

export function readColours() {
  const style = getComputedStyle(document.documentElement);
  const read = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`).trim();
  return {
    paper: read("paper"),
    band: read("band"),
    line: read("line"),
    ink: read("ink"),
    muted: read("muted"),
    accent: read("accent"),
    call: read("call"),
    blocking: read("blocking"),
    onSlice: read("on-slice"),
    onBlocking: read("on-blocking"),
    palette: Array.from({ length: PALETTE_SIZE }, (_, i) => read(`series-${i}`)),
  };
}

/** Follows the system's theme until the reader picks one. */
export function startTheme() {
  const button = byId("theme", HTMLButtonElement);
  const { dataset } = document.documentElement;
  const apply = (/** @type {boolean} */ dark) => {
    dataset.theme = dark ? "dark" : "light";
    button.textContent = dark ? "Light theme" : "Dark theme";
    document.dispatchEvent(new Event("themechange"));
  };
  apply(prefersDark.matches);
  prefersDark.addEventListener("change", () => apply(prefersDark.matches));
  button.addEventListener("click", () => apply(dataset.theme !== "dark"));
  button.hidden = false;
}
