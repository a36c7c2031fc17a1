// What the visitor has typed, kept for as long as the tab lives, through reloads too.

const unsaved = new Map(); // a browser may refuse to store, or have no room for a long paste

export function remember(name, value) {
  unsaved.set(name, value);
  try {
    sessionStorage.removeItem(`asamblea ${name}`);
    sessionStorage.setItem(`asamblea ${name}`, JSON.stringify(value));
  } catch {
    // It then lasts until the page is left.
  }
}

export function recall(name) {
  try {
    return unsaved.get(name) ?? JSON.parse(sessionStorage.getItem(`asamblea ${name}`));
  } catch {
    return null;
  }
}
