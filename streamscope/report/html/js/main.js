import { startCharts } from "./charts.js";
import { startTimeline } from "./start.js";
import { startTables } from "./tables.js";
import { startTheme } from "./theme.js";

startTheme();
startTables();
const panels = document.getElementById("panels");
try {
  if (panels) await startTimeline();
} catch (error) {
  panels?.replaceChildren(
    `The timeline cannot be drawn (${error}). Try a newer browser, or write the report again.`,
  );
  throw error;
} finally {
  startCharts();
}
