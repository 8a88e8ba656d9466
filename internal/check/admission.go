package check

var admissionRules []Rule
