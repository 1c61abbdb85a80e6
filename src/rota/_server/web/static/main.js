// The frame: who is signed in, the bar at the top, and which page is shown.

import { get, post, session } from "./lib/api.js";
import { assignColours } from "./lib/colours.js";
import { toast } from "./lib/dialog.js";
import { h, update } from "./lib/dom.js";
import { Page, failure } from "./lib/live.js";
import { badge, empty } from "./lib/parts.js";
import { hideTip } from "./lib/tip.js";
import { TABS, match } from "./routes.js";

const THEME_KEY = "rota.theme";
const top = document.getElementById("top"), main = document.getElementById("page");
const sheets = new Map();
let frame = null; // keeps the bar up to date while somebody is signed in
let shown = null;

function address() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { path: path || "/", query: Object.fromEntries(new URLSearchParams(query)) };
}

function loadSheet(name) {
  if (!sheets.has(name)) {
    const sheet = h("link", { rel: "stylesheet", href: `static/pages/${name}.css` });
    sheets.set(name, new Promise((resolve) => (sheet.onload = sheet.onerror = resolve)));
    document.head.append(sheet);
  }
  return sheets.get(name);
}

async function show(name, details) {
  shown?.leave();
  hideTip();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const page = (shown = new Page({ root: h("div.page", { class: `${name}-page` }), ...details }));
  try {
    const [module] = await Promise.all([import(`./pages/${name}.js`), loadSheet(name)]);
    if (page !== shown) return;
    main.replaceChildren(page.root);
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
    await module.default(page);
  } catch (error) {
    reportError(error);
    if (page === shown) main.replaceChildren(failure(error));
  }
}

function navigate() {
  const { path, query } = address();
  if (query.code) return redeem(query.code);
  if (!session.read()) return askToSignIn();
  if (!frame) return enter();
  if (!frame.me) return; // `enter` comes back here
  update(top, bar());
  const found = match(path), { me, server } = frame;
  if (found) {
    document.title = `${TABS.find((tab) => tab.path === found.route.tab).label} · ${server.cluster}`;
    return show(found.route.name, { path: decodeURIComponent(path), query, params: found.params, me, server });
  }
  shown?.leave();
  main.replaceChildren(empty("There is no such page", h("a", { href: "#/" }, "Go to the overview")));
}

async function redeem(code) {
  history.replaceState(null, "", `#${address().path}`);
  try {
    await signIn(code);
  } catch (error) {
    if (!session.read()) return askToSignIn(error.message);
    toast(error.message);
    navigate();
  }
}

async function signIn(secret) {
  const opened = await post("/sessions", undefined, { secret });
  session.write(opened.secret);
  restart();
}

function restart() {
  frame?.leave();
  frame = null;
  navigate();
}

function askToSignIn(problem) {
  frame?.leave();
  frame = null;
  update(top);
  show("sign-in", { params: { problem, signIn } });
}

async function signOut() {
  try {
    await post("/sessions/end");
  } catch (error) {
    if (error.isPassing) toast("The server could not be told, but this browser has forgotten the session.");
  }
  session.write(null);
  askToSignIn();
}

function enter() {
  const own = (frame = new Page({ root: top }));
  const render = ([{ user }, server]) => {
    const isFirst = !own.me;
    if (own.server && own.server.version !== server.version) location.reload(); // a wall is never reloaded by hand
    Object.assign(own, { me: user, server });
    if (shown) Object.assign(shown, { me: user, server });
    assignColours(server.projects);
    if (isFirst) queueMicrotask(navigate);
    return bar();
  };
  own.live(() => Promise.all([get("/whoami"), get("/server")]), render, { seconds: 10 });
}

function bar() {
  const { me, server } = frame, current = match(address().path)?.route.tab;
  const role = me.operator ? "operator" : me.manages.length ? "manager" : null;
  const tab = ({ path, label }) => h("a", { href: `#${path}`, "aria-current": path === current ? "page" : null }, label);
  return [
    h("button.skip", { onclick: () => main.focus() }, "Skip to the page"),
    h("a.brand", { href: "#/" }, h("img", { src: "static/icon.svg", alt: "" }), h("b", "Rota"), h("span", server.cluster)),
    server.emulated && badge("emulated", "info"),
    server.paused && h("span", { title: server.paused.text }, badge("starts are paused", "warn")),
    h("nav", { "aria-label": "Main" }, TABS.map(tab)),
    h(
      "div.account",
      h("span", me.name, role && h("small", role)),
      h("button.quiet", { onclick: switchTheme, "aria-label": "Switch between light and dark", title: "Light or dark" }, h("i.theme")),
      h("button.quiet", { onclick: signOut }, "Sign out"),
    ),
  ];
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem(THEME_KEY, (dataset.theme = isDark ? "light" : "dark"));
}

document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
session.addEventListener("ended", (event) => {
  session.write(null);
  askToSignIn(event.detail);
});
addEventListener("storage", (event) => event.key === session.key && restart()); // another tab signed in or out
addEventListener("keydown", (event) => event.key === "Escape" && hideTip());
addEventListener("hashchange", navigate);
navigate();
