#!/usr/bin/env node
// @ts-check
// Starts the resilientmcp binary from this platform's package, with this process's
// arguments and streams.
"use strict";

const fs = require("node:fs");

const onWindows = process.platform === "win32";

// npx puts a shell between itself and the launcher. A signal may end that shell and go no further.
const underNpx = process.env.npm_lifecycle_event === "npx" && /^['"]?resilientmcp['"]?$/.test(process.env.npm_lifecycle_script ?? "");
const parentAtStart = process.ppid;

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
 * Returns an environment in which the binary stops when its parent is gone.
 * Windows does not tell a process so, but ends Node's children with Node.
 *
 * @param {number} parent
 * @returns {NodeJS.ProcessEnv}
 */
function stoppingWith(parent) {
  return onWindows ? process.env : { ...process.env, RESILIENTMCP_LAUNCHER_PID: String(parent) };
}

/**
 * Runs the binary as a child, passes signals on to it, and ends as it ends.
 *
 * @param {string} binary
 * @param {string[]} args
 */
function runAsChild(binary, args) {
  // Ctrl-C reaches the child by itself, as does every signal of a Windows console.
  // A second signal would cut its shutdown short.
  const inTerminal = require("node:tty").isatty(0);
  for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"])) {
    process.on(signal, () => {
      const reachedChild = onWindows || (inTerminal && signal === "SIGINT");
      if (!reachedChild) {
        child.kill(signal);
      }
    });
  }

  const child = require("node:child_process").spawn(binary, args, { stdio: "inherit", env: stoppingWith(process.pid) });
  child.on("error", (error) => fail(`cannot run ${binary}: ${error.message}`));
  child.on("exit", (status, signal) => {
    process.exitCode = status ?? 1;
    if (signal) {
      process.removeAllListeners(signal);
      process.kill(process.pid, signal);
    }
  });
  if (underNpx) {
    setInterval(() => {
      if (process.ppid !== parentAtStart) {
        process.exit(1);
      }
    }, 250).unref();
  }
}

/**
 * Node stops ignoring SIGHUP as it starts, so nohup shows only by what else it does: it
 * leaves no stream on a terminal. A hangup is not meant for such a proxy.
 *
 * @param {string[]} args
 * @returns {boolean}
 */
function mayBeUnderNohup(args) {
  return args[0] === "proxy" && !onWindows && ![0, 1, 2].some(require("node:tty").isatty);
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
  if (mayBeUnderNohup(args)) {
    process.env.RESILIENTMCP_LAUNCHER_NOHUP = "1";
  }
  if (process.execve && !onWindows) {
    process.execve(binary, [binary, ...args], underNpx ? stoppingWith(parentAtStart) : process.env);
  } else {
    runAsChild(binary, args);
  }
}

main();
