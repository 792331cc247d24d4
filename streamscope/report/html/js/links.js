// Turns the first screen's stages and findings into buttons that lead to the timeline.
/** @import { Panel } from "./panel.js" */
/** @import { Timeline } from "./timeline.js" */
import { byId, element } from "./dom.js";

// A call that takes less of its stage than this is shown with its neighbours only.
const LEAST_SHARE = 1 / 40;

/** @param {Timeline} timeline */
export function linkToTimeline(timeline) {
  for (const cell of document.querySelectorAll("[data-stage]")) {
    const name = cell.getAttribute("data-stage") ?? "";
    if (!timeline.panels.some(({ run }) => run.stages.has(name))) continue;
    link(timeline, cell, async () => timeline.alignment.showTypical(name));
  }
  for (const title of document.querySelectorAll("span")) {
    const { finding, side, inStage = "" } = title.dataset;
    const panel = timeline.panels.find((panel) => String(panel.side.position) === side);
    if (panel?.side.explained) link(timeline, title, () => showFinding(panel, Number(finding), inStage));
  }
}

/** @param {Timeline} timeline @param {Element} holder @param {() => Promise<void>} show */
function link(timeline, holder, show) {
  const button = element(
    "button",
    { className: "link", title: "Show in the timeline" },
    ...holder.childNodes,
  );
  button.addEventListener("click", async () => {
    await show();
    byId("timeline", HTMLElement).scrollIntoView();
    const panel = timeline.selected?.panel;
    panel?.root.scrollIntoView({ block: "nearest" });
    panel?.canvas.focus({ preventScroll: true });
  });
  holder.append(button);
}

/** Shows a call of median length, with the sides aligned at the stage around it. @param {Panel} panel @param {number} finding @param {string} stage */
async function showFinding(panel, finding, stage) {
  await panel.showRun(panel.side.shown);
  const { run, timeline } = panel;
  const id = run.header.dependencies?.findings[finding] ?? -1;
  if (id < 0) return;
  const instances = run.stages.get(stage) ?? [];
  const instance = instances.findLastIndex((one) => run.start[one] <= run.start[id]);
  if (instance >= 0) timeline.alignment.showInstance(stage, instance);
  timeline.select({ panel, id });
  panel.reveal(id);
  const [start, end] = panel.extent(id);
  if (instance < 0 || end - start < LEAST_SHARE * timeline.view.length) timeline.view.fit(start, end, 4);
}
