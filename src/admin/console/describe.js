// Human-readable descriptions of rules.
import { createBadge, createElement, formatNumber } from "./dom.js";

/** @param {number} ms */
function formatPeriod(ms) {
  const named = { 1000: "second", 60000: "minute", 3600000: "hour", 86400000: "day" }[ms];
  return named ?? (ms % 1000 ? `${formatNumber(ms)} ms` : `${formatNumber(ms / 1000)} s`);
}

/** @param {Rule} rule */
function describeLimit(rule) {
  const bucket = rule.tokenBucket;
  if (bucket)
    return `bucket of ${formatNumber(bucket.maxTokens)}, refilled by ${formatNumber(bucket.tokensPerFill ?? 1)} every ${bucket.fillInterval}`;
  if (rule.grade === 0) return `${formatNumber(rule.count)} in flight`;
  const behavior = ["", ", warming up", ", paced", ", warming up and paced"][
    rule.controlBehavior ?? 0
  ];
  return `${formatNumber(rule.count)} per ${formatPeriod(rule.statIntervalMs ?? 1000 * (rule.durationInSec ?? 1))}${behavior}`;
}

/** @param {Rule} rule */
function describeFlowRule(rule) {
  const app = rule.limitApp ?? "default";
  const origin =
    app === "default" ? "" : app === "other" ? " for each other origin" : ` for ${app}`;
  return (
    describeLimit(rule) +
    origin +
    ["", `, counting ${rule.refResource}`, `, entering by ${rule.refResource}`][rule.strategy ?? 0]
  );
}

/** @param {Rule} rule */
function describeDegradeRule(rule) {
  const trigger = [
    `${formatNumber(100 * (rule.slowRatioThreshold ?? 1))}% slower than ${formatNumber(rule.count)} ms`,
    `${formatNumber(100 * rule.count)}% errors`,
    `${formatNumber(rule.count)} errors`,
  ][rule.grade ?? 0];
  return `open for ${formatNumber(rule.timeWindow)} s past ${trigger}`;
}

/** @param {Rule} rule */
function describeSystemRule(rule) {
  const names = {
    qps: "calls per second",
    maxThread: "in flight",
    avgRt: "ms mean response",
    highestSystemLoad: "load",
    highestCpuUsage: "of the CPU",
  };
  const setThresholds = Object.entries(names).filter(([key]) => rule[key] >= 0);
  return (
    setThresholds.map(([key, name]) => `${formatNumber(rule[key])} ${name}`).join(", ") ||
    "no limit"
  );
}

/** @type {Record<Kind, (rule: Rule) => string>} */
const describersByKind = {
  flow: describeFlowRule,
  degrade: describeDegradeRule,
  system: describeSystemRule,
  authority: (rule) => `${rule.strategy === 1 ? "deny" : "allow only"} ${rule.limitApp}`,
  param: (rule) => `${describeLimit(rule)} for each value of argument ${rule.paramIdx}`,
};

/** @param {Rule} rule */
export const describeRule = (rule) => describersByKind[rule.kind]?.(rule) ?? `${rule.kind} rule`;

/**
 * Renders the description of `rule`, with badges for its shadow, pattern and cluster flags.
 * @param {Rule} rule @returns {Content[]}
 */
export const renderRule = (rule) => [
  createElement("span", {}, describeRule(rule)),
  rule.shadow &&
    createBadge("shadow", "", "Reports the calls that it would block, but blocks none"),
  rule.regex && createBadge("pattern"),
  rule.clusterMode && createBadge("cluster"),
];
