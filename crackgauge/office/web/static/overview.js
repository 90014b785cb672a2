// A click on a map or a strip chart opens the road page at that chainage.
import { initializeMap } from "./map.js";
import { getStripChainageM } from "./svg.js";

function openRoad(roadUrl, chainageM) {
  location.assign(`${roadUrl}&chainage_m=${chainageM.toFixed(2)}`);
}

for (const figure of document.querySelectorAll(".area-map")) initializeMap(figure, openRoad);
for (const chart of document.querySelectorAll(".chart[data-road-url]")) {
  chart.addEventListener("click", (event) => openRoad(chart.dataset.roadUrl, getStripChainageM(chart, event)));
}
