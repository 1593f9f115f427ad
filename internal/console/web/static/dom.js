// Finding and making elements. A string is always inserted as text, and never parsed as HTML.

/**
 * Returns the first element that matches, and throws if there is none.
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {new () => T} [_kind] Only for the type checker.
 * @param {ParentNode} [within]
 * @returns {T}
 */
export function one(selector, _kind, within = document) {
  const found = within.querySelector(selector);
  if (!found) {
    throw new Error(`The page has no ${selector}. Reload it.`);
  }
  return /** @type {T} */ (found);
}

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement[]}
 */
export function all(selector, within = document) {
  return /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElement}
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * Listens on every element that matches, now or later.
 * @param {string} type
 * @param {string} selector
 * @param {(element: HTMLElement, event: Event) => unknown} listener
 */
export function on(type, selector, listener) {
  document.addEventListener(type, (event) => {
    const element = event.target instanceof Element && event.target.closest(selector);
    if (element instanceof HTMLElement) {
      listener(element, event);
    }
  });
}

/**
 * @param {number} milliseconds
 * @returns {Promise<void>}
 */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
