import { h, update } from "../lib/dom.js";
import { field, notice, prose } from "../lib/parts.js";

export default function signInPage(page) {
  page.title = "Sign in";
  const alert = h("div", { role: "alert" });
  const complain = (text) => update(alert, text && notice("bad", prose(text)));
  const token = h("input", { type: "password", name: "token", required: true, autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    const secret = token.value.trim();
    if (!/^[!-~]+$/.test(secret)) return complain("That is not a token: a token has no spaces or accents.");
    page.params.signIn(secret).catch((error) => complain(error.message));
  };
  update(
    page.root,
    h(
      "form.card.stack",
      { onsubmit },
      h("img", { src: "static/icon.svg", alt: "" }),
      h("h1", "Sign in to Rota"),
      h("p", "Run ", h("code", "rota web"), " in a terminal, and this page opens signed in."),
      h("p.or", "or paste your token"),
      alert,
      field("Token", token, "An operator can make you one. The browser does not keep it."),
      h("button.primary", { type: "submit" }, "Sign in"),
    ),
  );
  complain(page.params.problem);
  token.focus();
}
