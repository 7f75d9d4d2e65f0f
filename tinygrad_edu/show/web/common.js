// What every page needs: starting up, making elements, buttons, keys and the theme's colours.
// Users' text is only ever set as text, and never as HTML.

/** Calls `start(root, data)` once for each such page. A notebook may hold several. */
export function startEach(selector, start) {
  for (const root of document.querySelectorAll(selector)) {
    if (root.started) continue;
    root.started = true;
    if (fillsWindow()) root.removeAttribute("tabindex"); // it gets the keys without the focus
    start(root, JSON.parse(root.dataset.page));
  }
}

/** Whether this is a file of its own, and not a part of a notebook or of another page. */
export function fillsWindow() {
  return document.body.classList.contains("backprop-page");
}

export function isPhone() {
  return Math.min(innerWidth, innerHeight) < 500;
}

/** The element of the class `bp-name`. Ids would clash between two pages in one notebook. */
export function part(root, name) {
  return root.querySelector(`.bp-${name}`);
}

/** A new element. Each child is an element or a string. */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export function clamp(number, least, most) {
  return Math.max(least, Math.min(number, most));
}

/** `actions` has a function for each button, by the name that `part` takes. */
export function onClicks(root, actions) {
  for (const [name, action] of Object.entries(actions)) {
    const button = part(root, name);
    button.addEventListener("click", () => {
      if (button.ariaDisabled !== "true") action();
    });
  }
}

/** Unlike the `disabled` attribute, this does not take the keyboard focus from the button. */
export function setEnabled(button, enabled) {
  button.ariaDisabled = String(!enabled);
}

/** `actions` has a function for each key, by its `event.key`, such as "ArrowLeft", " " or "r". */
export function onKeys(root, actions) {
  (fillsWindow() ? document : root).addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (controlUsesKey(event.target, event.key)) {
      event.stopPropagation(); // a notebook has its own uses for keys
    } else if (Object.hasOwn(actions, event.key)) {
      event.stopPropagation();
      event.preventDefault();
      actions[event.key]();
    }
  });
}

function controlUsesKey(control, key) {
  if (key.startsWith("Page")) return false; // a presenter's remote control sends these
  const moves = key.startsWith("Arrow") || key === "Home" || key === "End";
  if (control.matches("input[type=text]")) return !moves || control.value !== "";
  if (control.matches("input[type=range]")) return moves;
  if (control.matches("button, input, summary")) return key === " " || key === "Enter";
  return control.matches("select");
}

/** A colour of common.css in the current theme, as "rgb(…)". A canvas cannot read `var(--name)`. */
export function themeColour(root, name) {
  const probe = root.appendChild(element("span", ""));
  probe.style.color = `var(--${name})`;
  const colour = getComputedStyle(probe).color;
  probe.remove();
  return colour;
}

/** Calls `redraw` when the system or the notebook changes between light and dark. */
export function onThemeChange(redraw) {
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  const attributeFilter = ["data-jp-theme-light", "class", "theme"];
  for (const holder of [document.documentElement, document.body]) {
    new MutationObserver(redraw).observe(holder, { attributeFilter });
  }
}
