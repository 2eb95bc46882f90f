// Single sign-on: the buttons on the sign-in form, the way to a provider, and the way back (see sign_on.rs).

import { get, keepSession, postWithTicket } from "./api.js";
import { h, show } from "./dom.js";
import { once } from "./parts.js";

/** In the tab's own storage, so that two tabs can sign in at once. */
const STORED_AS = `hopgate sign-on ${location.pathname}`;
const CALLBACK = "#callback&";
const LONGEST_RETURN = 2000;
const RETRY_AFTER = 5000;

async function leaveFor(issuer) {
  const returnTo = location.hash.length <= LONGEST_RETURN ? location.hash : "";
  const { ticket, url } = await postWithTicket("start-sign-on", "", { issuer, returnTo });
  sessionStorage.setItem(STORED_AS, JSON.stringify({ ticket, returnTo }));
  location.assign(url);
}

/** Fills `place` with a button for each provider. `onProblem` is told why one could not be reached. */
export async function offerProviders(place, onProblem) {
  const offer = await get("providers").catch(() => null);
  if (!offer) return setTimeout(() => place.checkVisibility() && offerProviders(place, onProblem), RETRY_AFTER);
  const { providers, page } = offer;
  if (!page) return show(place);
  // A provider returns only to the public address, which cannot read what this one stores.
  if (page !== location.origin + location.pathname) {
    return show(place, h("p", {}, "Single sign-on is at ", h("a", { href: page + location.hash }, page)));
  }
  const button = ({ issuer, label }) => {
    const onclick = ({ currentTarget }) => once(currentTarget, () => leaveFor(issuer).catch(onProblem));
    return h("button", { type: "button", class: "primary", "data-key": issuer, onclick }, `Sign in with ${label}`);
  };
  show(place, providers.map(button), h("p", { class: "quiet" }, "Or sign in with a token."));
}

/** Finishes the sign-in that the address has come back from, if any. */
export async function finishSignOn() {
  if (!location.hash.startsWith(CALLBACK)) return;
  const answer = Object.fromEntries(new URLSearchParams(location.hash.slice(CALLBACK.length)));
  const begun = JSON.parse(sessionStorage.getItem(STORED_AS)) ?? { ticket: "", returnTo: "" };
  sessionStorage.removeItem(STORED_AS);
  // The code leaves the history at once, and after a failure the next try still leads to the same view.
  history.replaceState(null, "", location.pathname + begun.returnTo);
  const { ticket, returnTo } = await postWithTicket("finish-sign-on", begun.ticket, answer);
  keepSession(ticket);
  history.replaceState(null, "", location.pathname + returnTo);
}
