/** Run an agent's commands and tool calls in a fail-closed sandbox. docs/typescript.md is the manual. */
export { StileError } from "./results.js";
export type { Answer, Change, ErrorCode, Fields, Question, Result, Status, Tool } from "./results.js";
export { Session } from "./session.js";
export type { ExecOptions, SessionOptions } from "./session.js";
