import { startTimeline } from "./start.js";
import { startTheme } from "./theme.js";

startTheme();
const panels = document.getElementById("panels");
if (panels) {
  startTimeline().catch((error) => {
    panels.textContent = `The timeline cannot be drawn (${error}). Try a newer browser, or write the report again.`;
    throw error;
  });
}
