// How much of each limit is in use.

import { capital, el, empty, notice, panel } from "./dom.js";

const PENDING = "Recently signed actions count too, until their signatures can no longer be used.";

function gauge({ name, used_bps: used, message }) {
  const bar = Object.assign(el("progress", used >= 10000 ? "bad" : used >= 8000 ? "warn" : ""), { max: 10000, value: used, ariaLabel: name });
  const heading = el("div", "split", el("strong", "", name), el("span", "", `${Math.floor(used / 100)}%`));
  return el("li", "", heading, bar, el("p", "muted", capital(message)));
}

const cap = ({ name, most }) => el("li", "split", el("strong", "", name), el("span", "", `up to ${most}`));

export function limits(feed, isStopped) {
  return panel("Limits in use", feed, (data) => {
    if (isStopped || !data.gauges) return empty("No Pakt is in force.");
    return [
      data.unreadable && notice("warn", `The enclave cannot read the account, so some limits are missing here: ${data.unreadable}`),
      el("ul", "gauges", data.gauges.map(gauge)),
      data.caps.length > 0 && el("ul", "caps", data.caps.map(cap)),
      data.has_pending && empty(PENDING),
    ];
  });
}
