// Loaded by NODE_OPTIONS into each Node process of a profiled start. It samples the main thread through the
// inspector, and writes the records that src/profilers/recording.rs reads into its own folder.
//
// `--cpu-prof` will not do: it writes nothing for a process that a signal ends.
"use strict";

const fs = require("node:fs");

const INTERVAL_MICROSECONDS = 1000;
/** Sampling ends by then, which bounds the profiler's memory. */
const LONGEST_MS = 120_000;
const MAX_LOADS = 100_000;
/** @type {NodeJS.Signals[]} */
const ENDING_SIGNALS = ["SIGTERM", "SIGINT", "SIGHUP"];
const SOURCE_FILE = /\.[cm]?[jt]sx?$/;
/** Ids of frames that are not V8's, whose own begin at 1. */
const [NO_STACK, STARTING, PROFILING] = [0, 1e9, 1e9 + 1];

/** @typedef {import("node:inspector").Profiler.Profile} Profile */

/** @returns {number} The monotonic clock, which is also V8's, in microseconds. */
function now() {
  return Number(process.hrtime.bigint() / 1000n);
}

/**
 * Has `listener` called with the arguments of each call of a method, before the method runs.
 * @param {any} owner
 * @param {string} method
 * @param {(...parts: any[]) => void} listener
 * @returns {void}
 */
function before(owner, method, listener) {
  if (typeof owner[method] === "function") {
    owner[method] = new Proxy(owner[method], {
      apply(original, receiver, parts) {
        listener(...parts);
        return Reflect.apply(original, receiver, parts);
      },
    });
  }
}

/**
 * The loaders of every Node read modules with one of three functions. A loader hook would change how they work, and a
 * debugger would turn the compile cache off.
 * @returns {Map<string, number>} Source files, each with when it was first read. It keeps growing.
 */
function watchLoads() {
  /** @type {Map<string, number>} */
  const loads = new Map();
  const entry = process.argv[1];
  if (entry && fs.existsSync(entry)) {
    loads.set(fs.realpathSync(entry), now());
  }
  /** @type {(file: unknown) => void} */
  const note = (file) => {
    const path = file instanceof URL ? file.href : file;
    if (typeof path === "string" && SOURCE_FILE.test(path) && !loads.has(path) && loads.size < MAX_LOADS) {
      loads.set(path, now());
    }
  };
  before(fs, "readFileSync", note);
  before(fs, "openSync", note);
  before(fs.promises, "readFile", note);
  return loads;
}

/**
 * @param {Profile} profile
 * @returns {object[]} Each frame after its caller, and then the samples.
 */
function recordsOf({ nodes, startTime, samples = [], timeDeltas = [] }) {
  /** @type {Map<number, number>} */
  const callers = new Map();
  /** @type {object[]} */
  const records = [];
  for (const { id, callFrame, children = [] } of nodes) {
    children.forEach((child) => callers.set(child, id));
    const { functionName, url, scriptId, lineNumber, columnNumber } = callFrame;
    // A frame with no script is a built-in. One with a script and no URL was made at run time.
    const file = url === "" && scriptId !== "0" ? "<generated>" : url;
    const place = [Math.max(lineNumber, 0), Math.max(columnNumber, 0)];
    records.push({ frame: [id, callers.get(id) ?? NO_STACK, functionName, file, ...place] });
  }
  let time = startTime;
  samples.forEach((id, index) => records.push({ sample: [(time += timeDeltas[index]), id] }));
  return records;
}

/** @returns {() => void} Stops sampling, and writes. Only its first call does anything. */
function startSampling() {
  const began = now();
  const session = new (require("node:inspector").Session)();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.setSamplingInterval", { interval: INTERVAL_MICROSECONDS });
  session.post("Profiler.start");
  const loads = watchLoads();
  /** @type {object[]} */
  const opening = [
    { frame: [STARTING, NO_STACK, "(starting)", "", 0, 0] },
    { frame: [PROFILING, NO_STACK, "(profiling)", "", 0, 0] },
    { sample: [began, STARTING] },
    { sample: [now(), PROFILING] },
  ];
  let isSampling = true;
  return () => {
    if (!isSampling) return;
    isSampling = false;
    // The session is in this thread, so the answer comes before `post` returns.
    session.post("Profiler.stop", (error, answer) => {
      if (error) return;
      const read = [...loads].map(([path, time]) => ({ load: [time, path] }));
      const lines = [...opening, ...read, ...recordsOf(answer.profile)].map((record) => JSON.stringify(record));
      lines.push(JSON.stringify({ sample: [now(), PROFILING] }), "");
      try {
        fs.writeFileSync(`${__dirname}/${process.pid}.${began}.jsonl`, lines.join("\n"));
      } catch {
        // The report says that this process was not sampled.
      }
    });
    session.disconnect();
  };
}

/**
 * @param {() => void} write
 * @returns {void}
 */
function writeAtTheEnd(write) {
  /** @type {[NodeJS.Signals, () => void][]} */
  const listeners = ENDING_SIGNALS.map((signal) => [
    signal,
    () => {
      write();
      // This listener came first and is gone, so the agent's own see no other. Without any, the signal must still kill.
      if (process.listenerCount(signal) === 0) process.kill(process.pid, signal);
    },
  ]);
  listeners.forEach(([signal, listener]) => process.once(signal, listener));
  before(process, "kill", (pid, signal) => {
    if (pid !== process.pid || signal === 0) return;
    write();
    listeners.forEach(([ending, listener]) => process.off(ending, listener));
  });
  before(process, "execve", write);
  process.on("exit", write);
  setTimeout(write, LONGEST_MS).unref();
}

try {
  if (!process.versions.bun && !process.versions.deno && require("node:worker_threads").isMainThread) {
    writeAtTheEnd(startSampling());
  }
} catch {
  // A Node without an inspector runs as it would have, and the report says that it was not sampled.
}
