// The check-up's G-code, and starting it through Moonraker.

import { download, remembered } from "./api.js";
import { h } from "./dom.js";
import { button, dialog, field, toast } from "./widgets.js";

const SIZES = [
  ["radius_mm", "Printable radius, mm"],
  ["height_mm", "Printable height, mm"],
  ["speed_mm_s", "A safe speed, mm/s"],
];

const SETTINGS = [
  ["max_accel", "Acceleration, mm/s²"],
  ["shaper_x_hz", "Input shaper X, Hz"],
  ["shaper_y_hz", "Input shaper Y, Hz"],
];

export function askForGcode(api) {
  const key = `rigwatch-size-${api.name}`;
  const before = remembered.get(key) ?? { speed_mm_s: 100 };
  const fields = (names, required) =>
    h(
      "div.fields",
      null,
      names.map(([name, label]) =>
        field(
          label,
          h("input", { name, type: "number", step: "any", required, value: before[name] }),
        ),
      ),
    );
  const content = h(
    "div.stack",
    null,
    h(
      "p.muted",
      null,
      "About 80 seconds of motion with no heat and no extrusion. Print it like any file: the rig recognises it by itself.",
    ),
    fields(SIZES, true),
    h(
      "p.muted",
      null,
      "It sets a gentle acceleration and turns input shaping off. Unless rigwatch's Klipper macros are installed, give your own settings for it to restore afterwards.",
    ),
    fields(SETTINGS, false),
  );
  dialog("The check-up's G-code", content, "Download", async () => {
    const given = [...content.querySelectorAll("input")].filter((input) => input.value);
    const size = Object.fromEntries(given.map((input) => [input.name, input.valueAsNumber]));
    const href = URL.createObjectURL(await (await download("checkup.gcode", size)).blob());
    h("a", { href, download: "rigwatch-checkup.gcode" }).click();
    remembered.set(key, size);
  });
}

function askToStart(api) {
  const clear = h("input", { type: "checkbox", required: true });
  const content = [
    h(
      "p.muted",
      null,
      "The printer will home, then move quickly for about 80 seconds. Go and look: anything left on the bed may be hit.",
    ),
    h("label.check", null, clear, "The bed is clear"),
  ];
  dialog("Run the check-up", content, "Start moving", async () => {
    await api.post("checkup", { bed_is_clear: clear.checked });
    toast("The check-up has started");
  });
}

/** `printer` is Moonraker's print state, or null where there is no Moonraker. */
export function checkupButtons(api, printer) {
  const busy = printer === "printing" || printer === "paused";
  return [
    button("Get G-code", () => askForGcode(api)),
    printer !== null &&
      button(busy ? `No check-up while ${printer}` : "Run check-up", () => askToStart(api), "", {
        disabled: busy,
      }),
  ];
}
