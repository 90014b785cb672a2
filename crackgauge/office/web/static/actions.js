// Requests, messages and keyboard shortcuts that the crack list and the road page share.

let isSaving = false;

export function showError(text) {
  const message = document.getElementById("message");
  message.textContent = text;
  message.hidden = !text;
}

export async function sendRequest(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("crackgauge review is no longer running");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** Return the HTML of the detail panel. `crackPath` is "survey/edition/id". */
export async function fetchPanel(crackPath) {
  return (await sendRequest(`crack/${crackPath.split("/").map(encodeURIComponent).join("/")}`)).text();
}

export function parseCrackPath(crackPath) {
  const [survey, edition, rowId] = crackPath.split("/");
  return [survey, edition, Number(rowId)];
}

/** Save `action`, and then await `onSaved` with the path of its crack. Other actions are ignored until it returns. */
export async function saveAction(action, onSaved) {
  if (isSaving) return;
  isSaving = true;
  let errorPrefix = "Not saved";
  try {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(action) };
    const result = await (await sendRequest("actions", options)).json();
    errorPrefix = "Saved, but the page is out of date";
    showError("");
    await onSaved(result.crack);
    document.getElementById("status").textContent = result.status;
  } catch (error) {
    showError(`${errorPrefix}: ${error.message}`);
  } finally {
    isSaving = false;
  }
}

/** Set query parameters of the page's URL, so that a reload restores the view. Null removes a parameter. */
export function updateUrl(parameters) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(parameters)) {
    if (value === null) url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }
  history.replaceState(null, "", url);
}

/** Call `onActivate` with each button that is clicked, or whose `data-key` is pressed. */
export function bindButtons(onActivate) {
  const isRepeatable = (button) => ["step", "scroll", "spanFactor"].some((name) => name in button.dataset);

  function activateButton(button, isRepeat) {
    if (isRepeat && !isRepeatable(button)) return;
    if (button.id === "overlay") button.setAttribute("aria-pressed", !document.body.classList.toggle("overlay-hidden"));
    else onActivate(button);
  }

  for (const button of document.querySelectorAll("[data-key]")) {
    button.addEventListener("click", (event) => {
      if (event.detail) document.activeElement.blur(); // Otherwise Space would activate the clicked button again.
      activateButton(button, event.detail > 1);
    });
  }
  document.addEventListener("keydown", (event) => {
    const isToolKey = event.target.closest("#tool-form input, #tool-form select") && ["Enter", "Escape"].includes(event.key);
    const isNativeKey = event.target.matches("input, select") || (event.key === "Enter" && event.target.matches("a, button"));
    if (event.ctrlKey || event.metaKey || event.altKey || (isNativeKey && !isToolKey)) return;
    const button = document.querySelector(`[data-key~="${CSS.escape(event.key.toLowerCase())}"]`);
    if (!button) return;
    event.preventDefault();
    activateButton(button, event.repeat);
  });
}
