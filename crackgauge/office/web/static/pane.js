// One survey's road image with its cracks. SVG coordinates are millimeters from the view's center chainage, so that
// single precision suffices at any chainage. Travel is up.
import { appendElement, clamp, readNumbers, toSvgPoint, updateImages } from "./svg.js";

const FONT_SIZE_PX = 12;
const [MAX_TILE_LEVEL, TILE_LENGTH_PX] = readNumbers(document.getElementById("viewer"), "maxTileLevel", "tileLengthPx");

export class Pane {
  window = null; // The server's description of the road around the view.
  #figure;
  #svg;
  #centerM = 0; // In the survey's chainage.

  constructor(figure) {
    this.#figure = figure;
    this.#svg = figure.querySelector("svg");
  }

  /** `roadChainageM` is the chainage on the road that the window's center corresponds to. Null hides the pane. */
  setWindow(window, roadChainageM, sign) {
    this.window = window && { ...window, roadChainageM, sign };
    this.#figure.hidden = !window;
    if (!window) return;
    const layer = this.#svg.querySelector(".window");
    layer.replaceChildren();
    for (const gap of window.gaps) {
      const y = 1000 * (window.center_m - gap.to_m);
      appendElement(layer, "rect", { class: "gap", x: -1e5, y, width: 2e5, height: 1000 * (gap.to_m - gap.from_m) });
    }
    for (const { path, group, review, d } of window.cracks) {
      const crack = appendElement(layer, "g", { class: `crack ${review}`, "data-crack": path, "data-group": group });
      appendElement(crack, "path", { class: "hit-area", d });
      appendElement(crack, "path", { d });
    }
    const notes = [
      window.date,
      window.is_registered === false && "aligned by GNSS only",
      !window.image && "no road image in this store",
      window.undrawn_count && `cracks without a scale, not drawn: ${window.undrawn_count}`,
      ...new Set(window.gaps.map((gap) => `gap: ${gap.reason}`)),
    ];
    this.#figure.querySelector("figcaption").textContent = notes.filter(Boolean).join(" · ");
  }

  /** `labels` has [road chainage, text] pairs. */
  render({ chainageM, spanM, rightM }, labels = []) {
    if (!this.window) return;
    const { center_m: windowCenterM, right_shift_m: rightShiftM = 0, roadChainageM, sign } = this.window;
    const { width, height } = this.#svg.getBoundingClientRect();
    const mmPerPx = (1000 * spanM) / height;
    const left = 1000 * (rightM + rightShiftM) - (width * mmPerPx) / 2;
    this.#centerM = windowCenterM + sign * (chainageM - roadChainageM);
    this.#svg.setAttribute("viewBox", [left, -500 * spanM, width * mmPerPx, 1000 * spanM].join(" "));
    this.#svg.querySelector(".window").setAttribute("transform", `translate(0 ${this.#toY(windowCenterM)})`);
    updateImages(this.#svg.querySelector(".image-tiles"), this.#computeTiles(spanM, mmPerPx));
    const ruler = this.#svg.querySelector(".ruler");
    ruler.replaceChildren();
    for (const [labelM, text] of labels) {
      const transform = `translate(${left} ${1000 * sign * (chainageM - labelM)}) scale(${mmPerPx})`;
      appendElement(ruler, "text", { transform, y: FONT_SIZE_PX / 3, "font-size": FONT_SIZE_PX }).textContent = `– ${text}`;
    }
  }

  /** Highlight all segments of a crack. */
  selectCrack(crackPath) {
    const cracks = [...this.#svg.querySelectorAll(".crack")];
    const group = cracks.find((crack) => crack.dataset.crack === crackPath)?.dataset.group;
    for (const crack of cracks) crack.classList.toggle("selected", crack.dataset.group === group);
  }

  /** Draw a line through `points`, each [right, survey chainage] in meters. */
  drawDraft(points) {
    const coordinates = points.map(([rightM, chainageM]) => `${1000 * rightM},${this.#toY(chainageM)}`);
    this.#svg.querySelector(".draft").setAttribute("d", points.length ? `M${coordinates.join(" ")}h0` : "");
  }

  /** Return [right, survey chainage] in meters at a pointer event. */
  locateEvent(event) {
    const { x, y } = toSvgPoint(this.#svg, event);
    return [x / 1000, this.#centerM - y / 1000];
  }

  #toY(chainageM) {
    return 1000 * (this.#centerM - chainageM);
  }

  #computeTiles(spanM, mmPerPx) {
    const { image, survey } = this.window;
    const tiles = new Map();
    if (!image) return tiles;
    const level = clamp(Math.floor(Math.log2((TILE_LENGTH_PX * mmPerPx) / 1000)), 0, MAX_TILE_LEVEL);
    const lengthM = 2 ** level;
    const toM = Math.min(this.#centerM + spanM, image.to_m);
    for (let index = Math.floor(Math.max(this.#centerM - spanM, image.from_m) / lengthM); index * lengthM < toM; index++) {
      tiles.set(`survey/${encodeURIComponent(survey)}/image/${level}/${index}.jpg`, {
        x: 1000 * image.left_m,
        y: this.#toY((index + 1) * lengthM),
        width: 1000 * (image.right_m - image.left_m),
        height: 1000 * lengthM + mmPerPx, // The overlap hides antialiased seams.
        preserveAspectRatio: "none",
      });
    }
    return tiles;
  }
}
