// The road page: scrolling and zooming in step with the map and the strip chart, and the correction tools.
import { bindButtons, fetchPanel, parseCrackPath, saveAction, sendRequest, showError, updateUrl } from "./actions.js";
import { initializeMap } from "./map.js";
import { Pane } from "./pane.js";
import { clamp, getStripChainageM, readNumbers, setAttributes } from "./svg.js";

const DEFAULT_SPAN_M = 6;
const MIN_SPAN_M = 0.5;
const MAX_RIGHT_M = 5;
const SCROLL_STEP_FRACTION = 0.4; // Of the span.
const DRAG_THRESHOLD_PX = 4;
const MIN_CURSOR_WIDTH = 3;

const getElement = (id) => document.getElementById(id);
const [viewer, strip, panel, chainageInput, widthInput] = ["viewer", "strip", "panel", "chainage", "width"].map(getElement);
const panes = viewer.querySelector(".panes");
const currentPane = new Pane(getElement("current"));
const earlierPane = new Pane(getElement("earlier"));
const [startM, maxSpanM] = readNumbers(viewer, "startM", "maxSpanM");
const [stripLeft, stripRight, roadFromM, roadToM] = readNumbers(strip, "left", "right", "fromM", "toM");
const [chainageFactor] = readNumbers(chainageInput, "factor");
const mapFigure = document.querySelector(".area-map");
const markChainage = mapFigure && initializeMap(mapFigure, (_, chainageM) => setView({ chainageM }));

const view = { chainageM: 0, spanM: DEFAULT_SPAN_M, rightM: 0 };
let selectedCrack = null; // The path of the crack that the panel displays.
let tool = null; // { name, survey, points }
let drag = null;

/** Return a function that runs `load` one call at a time, and once more if it was called in the meantime. */
function serializeCalls(load) {
  let pendingRun = null;
  let latestRun = Promise.resolve();
  return () => {
    pendingRun ??= latestRun = latestRun.then(() => {
      pendingRun = null;
      return load().catch((error) => showError(`Cannot show this road: ${error.message}`));
    });
    return pendingRun;
  };
}

const loadCurrentWindow = serializeCalls(async () => {
  const { chainageM, spanM, rightM } = view;
  const window = await (await sendRequest(`${viewer.dataset.windowUrl}&chainage_m=${chainageM}&span_m=${spanM}`)).json();
  currentPane.setWindow(window, chainageM, window.sign);
  currentPane.selectCrack(selectedCrack);
  if (tool && tool.survey !== window.survey) Object.assign(tool, { survey: window.survey, points: [] });
  updateUrl({ chainage_m: chainageM.toFixed(2), span_m: spanM.toFixed(2), right_m: rightM.toFixed(2) });
  render();
  loadEarlierWindow();
});

const loadEarlierWindow = serializeCalls(async () => {
  const { survey, center_m: centerM, roadChainageM, sign } = currentPane.window;
  const url = `survey/${encodeURIComponent(survey)}/earlier?chainage_m=${centerM}&span_m=${view.spanM}`;
  earlierPane.setWindow(await (await sendRequest(url)).json(), roadChainageM, sign);
  render();
});

function listChainageLabels() {
  const span = view.spanM * chainageFactor;
  const magnitude = 10 ** Math.floor(Math.log10(span / 4));
  const step = magnitude * [5, 2, 1].find((multiple) => multiple * magnitude <= span / 4);
  const firstIndex = Math.floor((view.chainageM * chainageFactor - span / 2) / step);
  const values = Array.from({ length: Math.ceil(span / step) + 1 }, (_, index) => (firstIndex + index) * step);
  return values.map((value) => [value / chainageFactor, value.toLocaleString("en", { maximumFractionDigits: 5 })]);
}

function listDraftPoints() {
  if (tool?.name === "add" || tool?.points.length !== 2) return tool?.points ?? [];
  const [first, second] = tool.points;
  return [first, [first[0], second[1]], second, [second[0], first[1]], first];
}

function render() {
  currentPane.render(view, listChainageLabels());
  earlierPane.render(view);
  currentPane.drawDraft(listDraftPoints());
  const stripScale = (stripRight - stripLeft) / (roadToM - roadFromM);
  const width = Math.max(MIN_CURSOR_WIDTH, Math.min(view.spanM, roadToM - roadFromM) * stripScale);
  setAttributes(strip.querySelector(".cursor"), { x: stripLeft + (view.chainageM - roadFromM) * stripScale - width / 2, width });
  markChainage?.(view.chainageM);
}

function setView({ chainageM = view.chainageM, spanM = view.spanM, rightM = view.rightM }) {
  view.chainageM = clamp(chainageM, roadFromM, roadToM);
  view.spanM = clamp(spanM, MIN_SPAN_M, maxSpanM);
  view.rightM = clamp(rightM, -MAX_RIGHT_M, MAX_RIGHT_M);
  chainageInput.value = (view.chainageM * chainageFactor).toFixed(chainageFactor < 1 ? 4 : 1);
  render();
  loadCurrentWindow();
}

function moveView(aheadM, rightM = 0) {
  setView({ chainageM: view.chainageM + (currentPane.window?.sign ?? 1) * aheadM, rightM: view.rightM + rightM });
}

async function selectCrack(crackPath) {
  selectedCrack = null;
  try {
    panel.innerHTML = crackPath ? await fetchPanel(crackPath) : "";
    selectedCrack = crackPath;
  } catch (error) {
    panel.replaceChildren();
    showError(`Cannot show this crack: ${error.message}`);
  }
  currentPane.selectCrack(selectedCrack);
  updateUrl({ crack: selectedCrack });
}

function selectTool(button) {
  const name = button?.dataset.tool;
  tool = name ? { name, survey: currentPane.window?.survey, points: [] } : null;
  for (const item of document.querySelectorAll("[data-tool]")) item.setAttribute("aria-pressed", item === button);
  for (const label of document.querySelectorAll("[data-for-tool]")) label.hidden = label.dataset.forTool !== name;
  getElement("tool-hint").textContent = button?.dataset.hint;
  getElement("tool-form").hidden = !tool;
  panes.classList.toggle("drawing", Boolean(tool));
  showError("");
  render();
}

function performAction(action) {
  saveAction(action, async (crackPath) => {
    selectTool(null);
    await Promise.all([loadCurrentWindow(), selectCrack(crackPath)]);
  });
}

function saveTool() {
  const { name, survey, points } = tool;
  const widthMm = widthInput.valueAsNumber / Number(widthInput.dataset.factor);
  if (points.length < 2) return showError("Not saved: click at least two points on the road image.");
  if (name === "add" && !(widthMm > 0)) return showError("Not saved: enter the crack's width.");
  const crack = selectedCrack && parseCrackPath(selectedCrack);
  performAction({ action: name, survey, points, crack, width_mm: widthMm, reason: getElement("reason").value });
}

function handleClick(event) {
  if (!event.target.closest("#current")) return;
  if (!tool) return selectCrack(event.target.closest(".crack")?.dataset.crack ?? null);
  if (tool.name !== "add") tool.points.length = Math.min(tool.points.length, 1); // A further click moves the second corner.
  tool.points.push(currentPane.locateEvent(event));
  render();
}

bindButtons((button) => {
  const { verdict, reason, type, scroll, spanFactor, tool: toolName } = button.dataset;
  if ((verdict || toolName === "split") && !selectedCrack) showError("Select a crack on the road image first.");
  else if (verdict) performAction({ action: "decide", crack: parseCrackPath(selectedCrack), verdict, reason, type });
  else if (scroll) moveView(scroll * SCROLL_STEP_FRACTION * view.spanM);
  else if (spanFactor) setView({ spanM: view.spanM * spanFactor });
  else if (toolName) selectTool(button);
  else if (button.id === "undo") performAction({ action: "undo" });
  else if (button.id === "tool-cancel") selectTool(null);
  else if (tool) saveTool();
});

const getMetersPerPx = () => view.spanM / panes.clientHeight;
panes.addEventListener("wheel", (event) => {
  event.preventDefault();
  if (event.ctrlKey) setView({ spanM: view.spanM * Math.exp(clamp(event.deltaY, -25, 25) / 100) });
  else moveView(-event.deltaY * getMetersPerPx(), event.deltaX * getMetersPerPx());
});
panes.addEventListener("pointerdown", (event) => {
  if (event.button === 0 && event.target.closest(".pane")) drag = { x: event.clientX, y: event.clientY, hasMoved: false };
});
addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
  if (!drag || (!drag.hasMoved && Math.hypot(x - drag.x, y - drag.y) < DRAG_THRESHOLD_PX)) return;
  moveView((y - drag.y) * getMetersPerPx(), (drag.x - x) * getMetersPerPx());
  drag = { x, y, hasMoved: true };
});
addEventListener("pointerup", (event) => {
  if (drag && !drag.hasMoved) handleClick(event);
  drag = null;
});
strip.addEventListener("click", (event) => setView({ chainageM: getStripChainageM(strip, event) }));
chainageInput.addEventListener("change", () => {
  setView(chainageInput.value ? { chainageM: chainageInput.valueAsNumber / chainageFactor } : {});
  chainageInput.blur();
});
getElement("road-select").addEventListener("change", (event) => location.assign(event.target.value));
new ResizeObserver(render).observe(panes);

const parameters = new URLSearchParams(location.search);
function readParameter(name, defaultValue) {
  const value = Number.parseFloat(parameters.get(name));
  return Number.isFinite(value) ? value : defaultValue;
}
const spanM = readParameter("span_m", DEFAULT_SPAN_M);
setView({ chainageM: readParameter("chainage_m", startM + spanM / 2), spanM, rightM: readParameter("right_m", 0) });
if (parameters.has("crack")) selectCrack(parameters.get("crack"));
