// The pages work without this script. It refreshes them, confirms destructive actions, and submits the form's dry run.
const parseDocument = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

function isInUse(region) {
  const isEdited = [...region.querySelectorAll("textarea, input")].some(
    (field) => field.value !== field.defaultValue || field.checked !== field.defaultChecked,
  );
  const selection = getSelection();
  // A list of approval requests must not change while the pointer is over one of its buttons.
  const isHovered = region.querySelector("button:hover");
  return isEdited || isHovered || (!selection.isCollapsed && region.contains(selection.anchorNode));
}

function updateRegion(region, replacement) {
  const listControls = () => [...region.querySelectorAll("a, button, summary, textarea, input")];
  const getKey = (control) => control.getAttribute("href") ?? control.form?.action + control.textContent;
  const focusedKey = listControls().includes(document.activeElement) && getKey(document.activeElement);
  for (const details of region.querySelectorAll("details")) {
    replacement.querySelector(`#${details.id}`)?.toggleAttribute("open", details.open);
  }
  const stripTokens = (element) => element.innerHTML.replace(/name="token" value="[^"]*"/g, "");
  if (stripTokens(replacement) === stripTokens(region)) return;
  region.replaceChildren(...replacement.childNodes);
  listControls().find((control) => getKey(control) === focusedKey)?.focus({ preventScroll: true });
}

async function refreshPage() {
  if (!document.hidden) {
    const response = await fetch(location.href).catch(() => null);
    document.getElementById("stale").hidden = Boolean(response?.ok);
    const page = response?.ok && (await parseDocument(response));
    for (const region of page ? document.querySelectorAll("[data-live]") : []) {
      const replacement = page.getElementById(region.id);
      if (replacement && !isInUse(region)) updateRegion(region, replacement);
    }
  }
  setTimeout(refreshPage, 2000);
}
if (document.querySelector("main [data-live]")) setTimeout(refreshPage, 2000);

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

let dryRunCount = 0;
document.querySelector("[data-try]")?.addEventListener("change", async ({ currentTarget, target }) => {
  if (currentTarget.querySelector(":invalid")) return;
  const [dryRunNumber, trial] = [++dryRunCount, document.getElementById("trial")];
  trial.setAttribute("aria-busy", "true");
  const body = new URLSearchParams(new FormData(target.form));
  const page = await parseDocument(await fetch(currentTarget.dataset.try, { method: "POST", body }));
  if (dryRunNumber !== dryRunCount) return;
  trial.replaceChildren(...(page.getElementById("trial") ?? page.querySelector("main section")).childNodes);
  trial.removeAttribute("aria-busy");
});
