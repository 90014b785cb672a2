// Navigation of the crack list, and decisions on its cracks.
import { bindButtons, fetchPanel, parseCrackPath, saveAction, showError, updateUrl } from "./actions.js";

const rows = [...document.querySelectorAll("#rows tr")];
const panel = document.getElementById("panel");
let selectedRow = null;
let displayedRow = null; // The row whose details the panel currently displays.

async function selectRow(row) {
  selectedRow?.removeAttribute("aria-current");
  selectedRow = row;
  row.setAttribute("aria-current", "true");
  row.scrollIntoView({ block: "nearest" });
  updateUrl({ crack: row.dataset.crack });
  try {
    const html = await fetchPanel(row.dataset.crack);
    if (row !== selectedRow) return;
    panel.innerHTML = html;
    displayedRow = row;
    showError("");
  } catch (error) {
    showError(`Cannot show this crack: ${error.message}`);
  }
}

async function moveSelection(offset) {
  const nextRow = rows[rows.indexOf(selectedRow) + offset];
  if (nextRow) await selectRow(nextRow);
  else document.getElementById(offset > 0 ? "next-page" : "previous-page")?.click();
}

function decideCrack({ verdict, reason, type }) {
  if (displayedRow !== selectedRow) return; // Only a displayed crack can be decided.
  const row = selectedRow;
  saveAction({ action: "decide", crack: parseCrackPath(row.dataset.crack), verdict, reason, type }, async () => {
    const html = await fetchPanel(row.dataset.crack);
    const updatedPanel = new DOMParser().parseFromString(html, "text/html");
    row.querySelector(".verdict").replaceWith(updatedPanel.querySelector(".verdict"));
    row.querySelector(".type").textContent = updatedPanel.querySelector(".type").textContent;
    if (row !== selectedRow) return;
    panel.innerHTML = html;
    if (verdict !== "cleared") await moveSelection(1);
  });
}

/** Reload the list, because the action can have changed any number of rows, on any page. */
function undoAction() {
  saveAction({ action: "undo" }, (crack) => {
    updateUrl({ crack });
    location.reload();
    return new Promise(() => {}); // No further action is accepted on this page.
  });
}

for (const row of rows) row.addEventListener("click", () => selectRow(row));
bindButtons((button) => {
  if (button.dataset.verdict) decideCrack(button.dataset);
  else if (button.dataset.step) moveSelection(Number(button.dataset.step));
  else undoAction();
});

const parameters = new URLSearchParams(location.search);
const initialRow = rows.find((row) => row.dataset.crack === parameters.get("crack")) ?? rows.at(parameters.has("end") ? -1 : 0);
if (initialRow) selectRow(initialRow);
