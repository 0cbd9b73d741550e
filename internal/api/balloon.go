package api

// Unshrink maps all of a mount that has shrunk again, and turns its shrinking off. It takes DryRun.
const Unshrink Verb = "unshrink"

// ConditionUnmapped is raised when a filesystem can use blocks that its logical volume does not map.
const ConditionUnmapped = "unmapped"
