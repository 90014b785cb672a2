// Map panning and zooming. Street tiles are requested only while their checkbox is selected.
import { clamp, readNumbers, setAttributes, toSvgPoint, updateImages } from "./svg.js";

const MAX_TILE_LEVEL = 19;
const TILE_SIZE_PX = 256;
const MIN_VIEW_WIDTH_M = 10;
const MAX_ZOOM_OUT_FACTOR = 4;
const SCALE_BAR_LENGTH = 90; // Approximate, in SVG units.
const DRAG_THRESHOLD_PX = 4;
const CLICK_RADIUS_PX = 12;

/** Return the edges of a road's `casing` path, each as two vertices of [chainage, x, y]. */
function readEdges(casing) {
  return JSON.parse(casing.dataset.parts).flatMap((part) => part.slice(1).map((end, index) => [part[index], end]));
}

function interpolateEdge([start, end], fraction) {
  return start.map((value, axis) => value + clamp(fraction || 0, 0, 1) * (end[axis] - value));
}

/** `onRoadClick` receives the road's URL and the chainage. Return a function that marks a chainage of the first road. */
export function initializeMap(figure, onRoadClick) {
  const map = figure.querySelector(".map-view");
  const tileToggle = figure.querySelector(".tile-toggle");
  const [originX, originY, worldSize, metersPerUnit, unitFactor] = readNumbers(map, "originX", "originY", "worldSize", "metersPerUnit", "unitFactor");
  const roads = [...map.querySelectorAll(".casing")].map((casing) => ({ url: casing.dataset.roadUrl, edges: readEdges(casing) }));
  const viewBox = map.viewBox.baseVal;
  const initialView = { x: 0, y: 0, width: viewBox.width, height: viewBox.height };
  let dragAnchor = null;
  let hasDragged = false;

  const toPixels = (length) => (length * map.clientWidth) / viewBox.width;

  /** Return the SVG attributes of each tile that intersects the view, keyed by URL. */
  function computeVisibleTiles() {
    const tiles = new Map();
    const level = clamp(Math.round(Math.log2(toPixels(worldSize) / TILE_SIZE_PX)), 0, MAX_TILE_LEVEL);
    const tileCount = 2 ** level;
    const tileSize = worldSize / tileCount;
    const toTileIndex = (origin, coordinate) => Math.floor(origin * tileCount + coordinate / tileSize);
    const lastColumn = toTileIndex(originX, viewBox.x + viewBox.width);
    const lastRow = Math.min(tileCount - 1, toTileIndex(originY, viewBox.y + viewBox.height));
    for (let column = toTileIndex(originX, viewBox.x); column <= lastColumn; column++) {
      const wrappedColumn = ((column % tileCount) + tileCount) % tileCount;
      for (let row = Math.max(0, toTileIndex(originY, viewBox.y)); row <= lastRow; row++) {
        const href = tileToggle.dataset.tileUrl.replace("{z}", level).replace("{x}", wrappedColumn).replace("{y}", row);
        const x = column * tileSize - originX * worldSize;
        const y = row * tileSize - originY * worldSize;
        tiles.set(href, { x, y, width: tileSize, height: tileSize });
      }
    }
    return tiles;
  }

  function updateView(view = {}) {
    Object.assign(viewBox, view);
    const markerScale = viewBox.width / initialView.width;
    const distancePerUnit = metersPerUnit * markerScale * unitFactor;
    const distance = Number((SCALE_BAR_LENGTH * distancePerUnit).toPrecision(1));
    map.style.setProperty("--marker-scale", markerScale);
    figure.querySelector(".map-scale").setAttribute("d", `M0,-5V0H${distance / distancePerUnit}V-5`);
    figure.querySelector(".map-scale-label").textContent = `${distance.toLocaleString("en")} ${map.dataset.unitSymbol}`;
    figure.querySelector(".attribution")?.toggleAttribute("hidden", !tileToggle.checked);
    updateImages(map.querySelector(".tiles"), tileToggle.checked ? computeVisibleTiles() : new Map());
  }

  /** Multiply the view size by `requestedFactor`, about a fixed point in SVG coordinates. */
  function scaleView(requestedFactor, { x, y } = { x: viewBox.x + viewBox.width / 2, y: viewBox.y + viewBox.height / 2 }) {
    const minWidth = Math.min(MIN_VIEW_WIDTH_M / metersPerUnit, initialView.width);
    const factor = clamp(viewBox.width * requestedFactor, minWidth, MAX_ZOOM_OUT_FACTOR * initialView.width) / viewBox.width;
    updateView({ x: x - (x - viewBox.x) * factor, y: y - (y - viewBox.y) * factor, width: viewBox.width * factor, height: viewBox.height * factor });
  }

  function findNearestRoad({ x, y }) {
    let nearest = { distance: Infinity };
    for (const { url, edges } of roads) {
      for (const edge of edges) {
        const [[, startX, startY], [, endX, endY]] = edge;
        const [deltaX, deltaY] = [endX - startX, endY - startY];
        const fraction = ((x - startX) * deltaX + (y - startY) * deltaY) / (deltaX ** 2 + deltaY ** 2);
        const [chainageM, nearestX, nearestY] = interpolateEdge(edge, fraction);
        const distance = Math.hypot(x - nearestX, y - nearestY);
        if (distance <= nearest.distance) nearest = { distance, url, chainageM };
      }
    }
    return nearest;
  }

  tileToggle.addEventListener("change", () => updateView());
  figure.querySelector(".fit").addEventListener("click", () => updateView(initialView));
  for (const button of figure.querySelectorAll("[data-zoom]")) button.addEventListener("click", () => scaleView(Number(button.dataset.zoom)));
  map.addEventListener("dblclick", (event) => scaleView(0.5, toSvgPoint(map, event)));
  map.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return; // Without Ctrl, the wheel scrolls the page.
    event.preventDefault();
    scaleView(event.deltaY > 0 ? 1.25 : 0.8, toSvgPoint(map, event));
  });
  map.addEventListener("pointerdown", (event) => {
    dragAnchor = toSvgPoint(map, event);
    hasDragged = false;
  });
  map.addEventListener("dragstart", (event) => event.preventDefault());
  map.addEventListener("click", (event) => {
    if (hasDragged) return event.preventDefault();
    const { distance, url, chainageM } = findNearestRoad(toSvgPoint(map, event));
    if (!event.target.closest("a") && toPixels(distance) < CLICK_RADIUS_PX) onRoadClick(url, chainageM);
  });
  addEventListener("pointerup", () => (dragAnchor = null));
  addEventListener("pointermove", (event) => {
    if (!dragAnchor) return;
    const { x, y } = toSvgPoint(map, event);
    hasDragged ||= toPixels(Math.hypot(x - dragAnchor.x, y - dragAnchor.y)) > DRAG_THRESHOLD_PX;
    if (hasDragged) updateView({ x: viewBox.x + dragAnchor.x - x, y: viewBox.y + dragAnchor.y - y });
  });

  return function markChainage(chainageM) {
    const cursor = map.querySelector(".cursor");
    const edge = roads[0].edges.find(([[fromM], [toM]]) => fromM <= chainageM && chainageM <= toM);
    if (!edge) return cursor.setAttribute("visibility", "hidden");
    const [, x, y] = interpolateEdge(edge, (chainageM - edge[0][0]) / (edge[1][0] - edge[0][0]));
    setAttributes(cursor, { visibility: "visible", transform: `translate(${x} ${y})` });
    const isInView = x > viewBox.x && x < viewBox.x + viewBox.width && y > viewBox.y && y < viewBox.y + viewBox.height;
    if (!isInView) updateView({ x: x - viewBox.width / 2, y: y - viewBox.height / 2 });
  };
}
