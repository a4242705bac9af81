// Plain words for states, times and amounts.

/** What the server knows of the belts and joints. Filled once, before anything is drawn. */
export const catalogue = { states: new Map(), angles: {}, places: {} };

const STATES = new Map([
  ["idle", "Standing still"],
  ["waiting", "Listening"],
  ["between-checkups", "The sensor is read only during check-ups"],
  ["offline", "Offline"],
  ["no-model", "No model yet"],
  ["no-baseline", "No healthy baseline yet"],
  ["starting", "Starting up"],
  ["setting-up", "Setting up the sensor"],
  ["wrong-rate", "Wrong sample rate"],
  ["missing-channels", "Channels are missing"],
  ["sensor-moved", "The sensor has been turned"],
  ["frozen-channel", "A channel of the sensor is frozen"],
  ["wrong-gravity", "The sensor misreads gravity"],
  ["bad-samples", "The samples are damaged"],
  ["too-many-gaps", "Too many gaps in the samples"],
  ["unscored", "Not scored"],
]);
const SPECIAL_NAMES = new Map([
  ["normal", "Healthy"],
  ["unknown", "Unfamiliar"],
]);

export const partOf = (state) => catalogue.states.get(state)?.part ?? null;

/** "Belt A", "Rod B left", or for a joint's own end "Rod B left, platform end". */
export function partName(part) {
  if (!part.side) return `Belt ${part.tower}`;
  return `Rod ${part.tower} ${part.side}` + (part.end ? `, ${part.end} end` : "");
}

const rodOrBelt = (state) => partName({ ...partOf(state), end: null });

/** The state that the page shows under this name, or else the name itself. */
export function stateCalled(name) {
  const parts = [...catalogue.states.keys()].filter(partOf);
  const names = [
    ...SPECIAL_NAMES,
    ...parts.map((state) => [state, partName(partOf(state))]),
    ...parts.map((state) => [state, rodOrBelt(state)]),
  ];
  const wanted = name.trim().toLowerCase();
  return names.find(([, shown]) => shown.toLowerCase() === wanted)?.[0] ?? name;
}

export function stateName(state) {
  if (partOf(state)) return partName(partOf(state));
  // The CLI can store a name that the page uses for another state, so that name is marked.
  return SPECIAL_NAMES.get(state) ?? (stateCalled(state) === state ? state : `“${state}” (yours)`);
}

/** As `stateName` for what a model says, which cannot tell the two ends of a rod apart. */
export const verdictName = (state) =>
  partOf(state) ? rodOrBelt(state) : (STATES.get(state) ?? stateName(state));

/** A rig's state, where no alert of that name explains it. */
export const stateWords = (state) =>
  state === "normal" ? "Watching it move" : (STATES.get(state) ?? `Sensor problem: ${state}`);

/** Removes mentions of CLI options, since the page has buttons for them. */
const withoutOptions = (text) => text.replace(/ \(--[a-z-]+\)/g, "");

/** The server's words, with each state's code replaced by the name that the page gives it. */
export const named = (text) =>
  withoutOptions(text).replace(/`(normal|[SJ]B-\d+)`|\b[SJ]B-\d+\b/g, (code, quoted) =>
    quoted ? stateName(quoted) : verdictName(code),
  );

export const stateTone = (state) =>
  state === "normal" ? "good" : state === "unknown" ? "warn" : STATES.has(state) ? "calm" : "bad";

export const scoreTone = (health) =>
  health >= catalogue.healthy_score ? "good" : health >= catalogue.fault_score ? "warn" : "bad";

export function checkupVerdict({ verdict, health, loose }) {
  if (health === null) return verdictName(verdict);
  const grade = { good: "Healthy", warn: "Wear", bad: "Fault" }[scoreTone(health)];
  const parts = loose.length ? loose : [verdict].filter((state) => state !== "normal");
  return parts.length ? `${grade}: ${parts.map(verdictName).join(", ")}` : grade;
}

export const hertz = ({ resonance_hz }) => `${resonance_hz.toFixed(1)} Hz`;

export const change = ({ change_percent }) =>
  change_percent === null
    ? ""
    : `${change_percent < 0 ? "−" : "+"}${Math.abs(change_percent).toFixed(1)}%`;

export const towerWords = (reading) => [hertz(reading), change(reading)].filter(Boolean).join(", ");

export const micrometres = ({ play_um }) => `${Math.round(play_um)} µm`;

export const playWords = (reading) => `${rodOrBelt(reading.state)}: ${micrometres(reading)}`;

export function alertTitle({ kind, state }) {
  if (kind === "test") return "Test alert";
  if (kind === "sensor") return stateWords(state);
  if (state === "unknown")
    return kind === "wear" ? "Something is wearing" : "Something has changed";
  if (!partOf(state)) return `Looks like “${state}”`;
  const condition = kind === "wear" ? "wearing" : partOf(state).side ? "loose" : "slack";
  return `${rodOrBelt(state)} is ${condition}`;
}

export const alertTone = ({ kind }) =>
  ({ fault: "bad", unknown: "bad", test: "calm" })[kind] ?? "warn";

export function duration(seconds) {
  if (seconds < 9.95) return `${+seconds.toFixed(1)} s`;
  if (seconds < 119.5) return `${Math.round(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 60) return `${minutes} min`;
  if (minutes >= 48 * 60) return `${Math.round(minutes / 1440)} days`;
  return `${Math.floor(minutes / 60)} h` + (minutes % 60 ? ` ${minutes % 60} min` : "");
}

export const ago = (seconds) =>
  seconds < 60 ? "just now" : `${duration(Math.round(seconds / 60) * 60)} ago`;

export const plural = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** Seconds where the rate is known, else samples. */
export const amount = (samples, rate) =>
  rate ? duration(samples / rate) : plural(samples, "sample");

export const percent = (share) => (share == null ? "–" : `${+(share * 100).toFixed(1)}%`);

const DAY = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short" });
const MINUTE = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });

export const day = (unix) => DAY.format(unix * 1000);
export const minute = (unix) => MINUTE.format(unix * 1000);
export const when = (unix) => `${day(unix)}, ${minute(unix)}`;

/** A place in a recording: 0:07.5, 12:30 or 3:05:00. */
export function clock(seconds, decimals = 0) {
  const rounded = +seconds.toFixed(decimals);
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  const minutes = Math.floor(rounded / 60);
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}
