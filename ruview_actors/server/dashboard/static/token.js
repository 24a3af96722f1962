// The token stays in this tab, or on this device if its owner asks for that.

// Two bridges may share an origin behind one proxy.
const KEY = `ruview-actors token ${location.pathname}`;
const STORES = ["sessionStorage", "localStorage"];

export const otherTabs = new BroadcastChannel(KEY);

export const storedToken = () => STORES.map((name) => use(name, "getItem")).find(Boolean);

export function storeToken(token, { remember }) {
  for (const name of STORES) use(name, "removeItem");
  if (token) use(remember ? "localStorage" : "sessionStorage", "setItem", token);
}

/** The token in what was typed or pasted, or undefined if no header could carry it. */
export const typedToken = (text) => text.trim().match(/^(?:Bearer +)?([ -~]+)$/i)?.[1];

/** The token of a sign-in link, which is then remembered and taken out of the address. */
export function linkedToken() {
  const token = location.hash.match(/^#token=([\w-]+)$/)?.[1];
  if (token) {
    history.replaceState(null, "", location.pathname);
    storeToken(token, { remember: true });
  }
  return token;
}

function use(store, method, value) {
  try {
    return window[store][method](KEY, value);
  } catch {
    return null; // site data is blocked, so the token lasts until a reload
  }
}
