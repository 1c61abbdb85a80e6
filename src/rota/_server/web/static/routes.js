// A page is pages/NAME.js, whose default export takes a Page (lib/live.js), and pages/NAME.css.
// `:name` matches one part of the address and `*name` all the rest. `tab` is the entry of TABS to mark.
const ROUTES = [
  { path: "/", name: "overview", tab: "/" },
  { path: "/queue", name: "queue", tab: "/queue" },
  { path: "/jobs/:id", name: "job", tab: "/queue" },
  { path: "/budgets", name: "budgets", tab: "/budgets" },
  { path: "/budgets/*path", name: "budget", tab: "/budgets" },
  { path: "/requests", name: "requests", tab: "/budgets" },
  { path: "/history", name: "history", tab: "/budgets" },
  { path: "/map", name: "map", tab: "/map" },
  { path: "/ensembles", name: "ensembles", tab: "/ensembles" },
  { path: "/ensembles/:id", name: "ensembles", tab: "/ensembles" },
];

export const TABS = [
  { path: "/", label: "Overview" },
  { path: "/queue", label: "Queue" },
  { path: "/budgets", label: "Budgets" },
  { path: "/map", label: "Map" },
  { path: "/ensembles", label: "Ensembles" },
];

/** The route for a path and the values that it names, or null. */
export function match(path) {
  for (const route of ROUTES) {
    const pattern = route.path.replace(/:(\w+)/, "(?<$1>[^/]+)").replace(/\*(\w+)/, "(?<$1>.+)");
    const found = path.match(`^${pattern}$`);
    if (!found) continue;
    try {
      const pairs = Object.entries(found.groups ?? {}).map(([name, value]) => [name, decodeURIComponent(value)]);
      return { route, params: Object.fromEntries(pairs) };
    } catch {
      return null; // a stray %
    }
  }
  return null;
}
