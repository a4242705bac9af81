// Leads a new owner from `init` to a first alert, one step at a time.

import { remembered } from "./api.js";
import { checkupButtons } from "./checkup.js";
import { h, prose, region } from "./dom.js";
import { button, dialog } from "./widgets.js";
import { catalogue, verdictName } from "./words.js";

function declareHealthy(api, loose) {
  if (!loose.length) return api.post("healthy");
  const content = h(
    "p.muted",
    null,
    `This check-up makes ${loose.map(verdictName).join(" and ")} look loose. In the baseline, that would count as healthy from now on. Tighten it and run another, unless you are sure.`,
  );
  dialog("Was all tight?", content, "I am sure", () => api.post("healthy", { insist: true }));
}

function steps(api, { config, trouble, printer, baseline, isMeasured, loose }) {
  return [
    [
      "Connect",
      trouble ??
        `Plug the sensor into the Pi, and copy \`${config}\` into a clone of rigwatch on it. Run \`sudo sh systemd/install.sh ${api.name}.toml\` there, and set up the broker if \`rigwatch init\` asked you to. The rig then shows here by itself`,
    ],
    [
      "Check-up",
      "Run the check-up with every belt and joint tight. It is 80 seconds of test motion that the rig recognises",
      checkupButtons(api, printer),
    ],
    [
      "Baseline",
      `${baseline} of ${catalogue.wanted_checkups} healthy check-ups so far. After each new one, confirm that all was tight. That is all rigwatch needs to name a loose belt or rod: you never have to loosen one`,
      checkupButtons(api, printer),
      button("All was tight", () => declareHealthy(api, loose), "primary", {
        disabled: !isMeasured,
      }),
    ],
    [
      "Alert",
      "The rig is being watched. Send a test alert, to see how a real one will reach you",
      button("Send a test alert", () => api.post("command", { type: "test" }), "primary"),
    ],
  ];
}

/** Why a rig that has reported before is not connected now, or null. */
function trouble({ heard_at, online, reported }) {
  if (heard_at === null || !reported) return null;
  if (!online) return "The Pi is offline. Check its power and network";
  if (reported.sensor === "ok") return null;
  return `The Pi answers, but its sensor does not work yet (${reported.sensor}). Plug it in, and run \`rigwatch-edge doctor\` on the Pi`;
}

const isMeasured = ({ checkup }) => checkup !== null && checkup.verdict !== "unscored";

function nextStep(rig) {
  // A model that the owner has pushed carries its own baseline.
  const watches = rig.reported?.baseline_checkups >= catalogue.wanted_checkups || rig.model;
  const alerted = watches && rig.history.some((alert) => alert.kind !== "sensor");
  const done = [true, isMeasured(rig) || rig.reported?.baseline_checkups, watches, alerted];
  const isConnected = rig.online && rig.reported?.sensor === "ok";
  return isConnected || alerted ? done.findLastIndex(Boolean) + 1 : 0;
}

/** The element's `reopener` button is visible while the owner has the steps hidden. */
export function firstSteps(api) {
  const key = `rigwatch-steps-hidden-${api.name}`;
  let isOver = true;
  function sync() {
    element.hidden = isOver || Boolean(remembered.get(key));
    element.reopener.hidden = isOver || !element.hidden;
  }
  function hide(hidden) {
    remembered.set(key, hidden);
    sync();
    if (!hidden) element.scrollIntoView();
  }
  const element = region("section.card.steps", (next, rig) => {
    const all = steps(api, rig);
    const [, text, ...actions] = all[next];
    return [
      h(
        "header",
        null,
        h("h2", null, "Getting started"),
        button("Hide", () => hide(true), "quiet"),
      ),
      h(
        "ol",
        null,
        all.map(([title], n) =>
          h("li", { class: n < next && "done", "aria-current": n === next && "step" }, title),
        ),
      ),
      h("div.row.apart", null, h("p.grow", null, prose(text)), h("div.row", null, actions)),
    ];
  });
  element.ariaLabel = "Getting started";
  element.reopener = button("Show the first steps", () => hide(false), "quiet");
  element.update = (rig) => {
    const next = nextStep(rig);
    isOver = next === steps(api, rig).length;
    sync();
    if (isOver) return;
    element.show(next, {
      config: rig.config,
      trouble: trouble(rig),
      printer: rig.printer,
      baseline: rig.reported?.baseline_checkups,
      isMeasured: isMeasured(rig),
      loose: rig.checkup?.loose,
    });
  };
  return element;
}
