package check

var workloadRules []Rule
