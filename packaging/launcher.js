#!/usr/bin/env node
// @ts-check
// Starts the resilientmcp binary from this platform's package, with this process's
// arguments and streams.
"use strict";

const fs = require("node:fs");

const onWindows = process.platform === "win32";

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  fs.writeSync(2, `resilientmcp: ${message}\n`);
  process.exit(1);
}

/** @returns {string} the path of the binary */
function findBinary() {
  const platform = `${process.platform}-${process.arch}`;
  const name = `@resilientmcp/${platform}`;
  try {
    return require.resolve(`${name}/bin/resilientmcp${onWindows ? ".exe" : ""}`);
  } catch {
    const { version, homepage, optionalDependencies } = require("../package.json");
    if (!(name in optionalDependencies)) {
      fail(`there is no package for ${platform}. Build the command with Go: ${homepage}/blob/main/docs/install.md`);
    }
    fail(
      `the package ${name}, which holds the binary, is not installed.\n` +
        `It is an optional dependency: install resilientmcp again with --include=optional, and without --omit=optional.\n` +
        `If you install from files, give npm resilientmcp-${platform}-${version}.tgz as well.`,
    );
  }
}

/**
 * Has a shell stop the child if this process is killed by a signal that it cannot pass on.
 * The shell waits for a line, and sees the end of its input instead.
 *
 * @param {import("node:child_process").ChildProcess} child
 */
function stopWhenOrphaned(child) {
  const watcher = require("node:child_process").spawn("/bin/sh", ["-c", 'read -r line || kill "$0"', String(child.pid)], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: true, // out of the reach of Ctrl-C
  });
  // The command works without a watcher.
  watcher.on("error", () => {});
  watcher.stdin.on("error", () => {});
  child.on("exit", () => watcher.stdin.end("\n"));
}

/**
 * Runs the binary as a child, passes signals on to it, and ends as it ends.
 *
 * @param {string} binary
 * @param {string[]} args
 */
function runAsChild(binary, args) {
  // Ctrl-C reaches the child by itself, and a second signal would cut its shutdown short.
  const sharesTerminal = onWindows || require("node:tty").isatty(0);
  for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"])) {
    process.on(signal, () => {
      if (signal !== "SIGINT" || !sharesTerminal) {
        child.kill(signal);
      }
    });
  }

  const child = require("node:child_process").spawn(binary, args, { stdio: "inherit" });
  child.on("error", (error) => fail(`cannot run ${binary}: ${error.message}`));
  child.on("exit", (status, signal) => {
    process.exitCode = status ?? 1;
    if (signal) {
      process.removeAllListeners(signal);
      process.on("exit", () => process.kill(process.pid, signal));
    }
  });
  // Windows ends Node's children with it.
  if (!onWindows && child.pid !== undefined) {
    stopWhenOrphaned(child);
  }
}

function main() {
  const binary = findBinary();
  const args = process.argv.slice(2);
  try {
    // Node aborts if execve fails.
    fs.accessSync(binary, fs.constants.X_OK);
  } catch {
    fail(`${binary} is not executable. Install resilientmcp again, on a file system that allows programs.`);
  }
  if (process.execve && !onWindows) {
    process.execve(binary, [binary, ...args], process.env);
  } else {
    runAsChild(binary, args);
  }
}

main();
