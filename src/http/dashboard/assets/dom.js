// Building and formatting. Text only ever enters the page as text nodes.

/** @param {string} id */
export const byId = (id) => typed(id, HTMLElement);

/** @param {string} id */
export const inputById = (id) => typed(id, HTMLInputElement);

/** @param {string} id */
export const selectById = (id) => typed(id, HTMLSelectElement);

/** @param {string} id */
export const formById = (id) => typed(id, HTMLFormElement);

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 */
export function typed(id, type) {
  const element = document.getElementById(id);
  if (element instanceof type) return element;
  throw new Error(`the page has no ${type.name} #${id}`);
}

/**
 * @param {keyof HTMLElementTagNameMap} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * Leaves equal text alone, so that a selection survives and a screen reader stays quiet.
 * @param {HTMLElement | string} target An element or its id.
 * @param {string} text
 */
export function setText(target, text) {
  const element = typeof target === "string" ? byId(target) : target;
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @param {string} text
 * @param {() => void} action
 */
export function link(text, action) {
  const button = make("button", "link", text);
  button.addEventListener("click", action);
  return button;
}

/**
 * Unlike `disabled`, this keeps the keyboard's focus on the button.
 * @param {string} id
 * @param {boolean} enabled
 */
export function enable(id, enabled) {
  byId(id).ariaDisabled = String(!enabled);
}

/**
 * Handles a button's click or a form's submission, unless the button is not enabled.
 * @param {string} id
 * @param {() => unknown} action
 */
export function on(id, action) {
  const element = byId(id);
  element.addEventListener(element instanceof HTMLFormElement ? "submit" : "click", (event) => {
    event.preventDefault();
    const button = (event instanceof SubmitEvent && event.submitter) || element;
    if (button.ariaDisabled !== "true") action();
  });
}

/**
 * Whether somebody points at a live list, or moves through it by keyboard. It then holds still.
 * @param {string} id
 */
export const isInUse = (id) => byId(id).matches(":hover, :has(:focus-visible)");

export const count = new Intl.NumberFormat(undefined, { maximumFractionDigits: 0 }).format;

/** @param {number} seconds */
export const milliseconds = (seconds) =>
  `${(seconds * 1000).toLocaleString(undefined, { maximumSignificantDigits: 2 })} ms`;

/**
 * Shows the date only if it is not today.
 * @param {string} text
 */
export function time(text) {
  const date = new Date(text);
  const isToday = date.toDateString() === new Date().toDateString();
  const format = /** @type {const} */ ({ timeStyle: "medium", hourCycle: "h23" });
  const dateStyle = isToday ? undefined : "short";
  const element = make("time", "", date.toLocaleString(undefined, { ...format, dateStyle }));
  element.title = text;
  return element;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
