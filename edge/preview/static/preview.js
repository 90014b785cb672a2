// The server delays each response until the next one is due, so every loop requests again at once.
const REQUEST_TIMEOUT_MS = 3000;
const RETRY_INTERVAL_MS = 500;
const STALE_AGE_S = 2;
const REGION_COUNT = 9;
const UNKNOWN_TILE = { level: "idle", value: "?", detail: "" };
const DISCONNECTED_VIEW = {
  state: { level: "alarm", value: "No connection", detail: "This page cannot reach the vehicle. Watch the lamp." },
  speed: UNKNOWN_TILE,
  fix: UNKNOWN_TILE,
  disk: UNKNOWN_TILE,
  warnings: [],
  camera_names: [],
};

const cameraList = document.querySelector("#cameras");
let cameraNamesKey = "[]";

function sleep(durationMs) {
  return new Promise((resolve) => setTimeout(resolve, durationMs));
}

function createElement(tagName, className = "", textContent = "") {
  return Object.assign(document.createElement(tagName), { className, textContent });
}

// Calls showView with each response, or with null after a failure, for as long as element is in the document.
// Nothing is requested for an element that is not on screen, because images cost the survey CPU time.
async function pollView(element, getUrl, showView) {
  while (element.isConnected) {
    const { top, bottom } = element.getBoundingClientRect();
    if (document.hidden || bottom <= 0 || top >= innerHeight) {
      element.classList.add("stale");
      await sleep(RETRY_INTERVAL_MS / 5);
      continue;
    }
    const view = await fetch(getUrl(), { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) })
      .then((response) => (response.ok ? response.json() : null))
      .catch(() => null);
    const hasView = view && Object.keys(view).length > 0;
    showView(hasView ? view : null);
    if (!hasView) await sleep(RETRY_INTERVAL_MS);
  }
}

function showImage(figure, view, caption) {
  figure.classList.toggle("stale", !view || view.age_s > STALE_AGE_S);
  figure.querySelector("figcaption").textContent = caption;
  if (view) Object.assign(figure.querySelector("img"), { src: view.image, hidden: false });
}

function showAids(article, view) {
  article.querySelectorAll(".regions span").forEach((label, index) => {
    const blurPx = view.region_blurs_px[index];
    label.textContent = blurPx?.toFixed(1) ?? "?";
    label.classList.toggle("blurred", blurPx === null || blurPx > view.max_blur_px);
  });
  const bars = view.histogram.map((fraction) => {
    const bar = createElement("div");
    bar.style.height = `${100 * fraction}%`;
    return bar;
  });
  article.querySelector(".histogram").replaceChildren(...bars);
  const checks = view.checks.map(({ name, state, message, remedy }) =>
    createElement("li", state, `${name}: ${message}${remedy ? `. To fix: ${remedy}` : ""}`),
  );
  article.querySelector(".checks").replaceChildren(...checks);
}

function describeLiveView(view, isZoomed) {
  if (!view) return "No image yet. A camera that the wheel triggers needs the vehicle to move.";
  if (view.age_s > STALE_AGE_S) return `No new frame for ${view.age_s.toFixed(0)} s.`;
  return isZoomed ? "Live, at full resolution. Tap to return." : "Live. Numbers are blur in pixels; tap one to zoom.";
}

function describeMeasuredView(view) {
  if (!view) return "No frame has been measured yet.";
  const result = view.gap_reason ?? `${view.crack_count} ${view.crack_count === 1 ? "crack" : "cracks"}`;
  return `Measured ${view.age_s.toFixed(0)} s ago, at ${view.chainage_m.toFixed(1)} m: ${result}.`;
}

function addCamera(name) {
  const article = document.querySelector("#camera-template").content.firstElementChild.cloneNode(true);
  const live = article.querySelector(".live");
  const measured = article.querySelector(".measured");
  const query = `camera=${encodeURIComponent(name)}`;
  let zoomedIndex = null;
  Object.assign(article.querySelector("h2"), { textContent: name, hidden: !name });
  const buttons = Array.from({ length: REGION_COUNT }, (_, index) => {
    const button = createElement("button");
    button.append(createElement("span"));
    button.onclick = () => {
      zoomedIndex = zoomedIndex === null ? index : null;
      live.classList.toggle("zoomed", zoomedIndex !== null);
      buttons.forEach((other, otherIndex) => other.setAttribute("aria-pressed", otherIndex === zoomedIndex));
    };
    return button;
  });
  live.querySelector(".regions").append(...buttons);
  cameraList.append(article);

  const getLiveUrl = () => `live?${query}${zoomedIndex === null ? "" : `&region=${zoomedIndex}`}`;
  pollView(live, getLiveUrl, (view) => {
    showImage(live, view, describeLiveView(view, zoomedIndex !== null));
    if (view) showAids(article, view);
  });
  pollView(measured, () => `measured?${query}`, (view) => showImage(measured, view, describeMeasuredView(view)));
}

function showDriverView(view) {
  for (const id of ["state", "speed", "fix", "disk"]) {
    const tile = document.getElementById(id);
    tile.className = `tile ${view[id].level}`;
    tile.querySelector("strong").textContent = view[id].value;
    tile.querySelector("span").textContent = view[id].detail;
  }
  document.querySelector("#warnings").replaceChildren(...view.warnings.map((text) => createElement("li", "", text)));
  if (JSON.stringify(view.camera_names) !== cameraNamesKey) {
    cameraNamesKey = JSON.stringify(view.camera_names);
    cameraList.replaceChildren();
    view.camera_names.forEach(addCamera);
  }
}

function selectTab() {
  const isTechnician = location.hash === "#cameras";
  document.body.classList.toggle("technician", isTechnician);
  document.querySelector("#driver").hidden = isTechnician;
  cameraList.hidden = !isTechnician;
  for (const link of document.querySelectorAll("nav a")) {
    link.setAttribute("aria-current", (link.hash === "#cameras") === isTechnician);
  }
}

addEventListener("hashchange", selectTab);
selectTab();
pollView(document.body, () => "state", (view) => showDriverView(view ?? DISCONNECTED_VIEW));
