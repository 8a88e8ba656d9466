package secret

import (
	"regexp"
	"slices"
	"strings"
)

// A span is a range of bytes in a text, from start up to end.
type span struct{ start, end int }

func parts(text string, spans []span) []string {
	var texts []string
	for _, s := range spans {
		texts = append(texts, text[s.start:s.end])
	}
	return texts
}

// mask replaces the spans, which may overlap, with Masked.
func mask(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	var masked strings.Builder
	done := 0
	for i, s := range spans {
		if i == 0 || s.start > done {
			masked.WriteString(text[done:s.start])
			masked.WriteString(Masked)
		}
		done = max(done, s.end)
	}
	return masked.String() + text[done:]
}

// Mask returns a URL, a command or lines of a file with Masked in place of each credential.
func Mask(text string) string { return mask(text, spansInSource(text)) }

// A pattern finds one way to write a credential. The credential is the last group of the expression that matched.
type pattern struct {
	// hints let most text skip the expression: every match contains one of them.
	hints      []string
	expression *regexp.Regexp
	// named is set if the first group is a name, which must be the name of a credential.
	named bool
	// accept decides from the first group and the value whether a match is a credential. If it is nil, any literal value is.
	accept func(name, value string) bool
}

func (p pattern) spans(text string) []span {
	if !slices.ContainsFunc(p.hints, func(hint string) bool { return strings.Contains(text, hint) }) {
		return nil
	}
	if p.named && !hasStem(text) {
		return nil
	}
	var spans []span
	for _, match := range p.expression.FindAllStringSubmatchIndex(text, -1) {
		last := len(match) - 2
		for match[last] < 0 {
			last -= 2
		}
		value := text[match[last]:match[last+1]]
		name := ""
		if last > 2 && match[2] >= 0 {
			name = text[match[2]:match[3]]
		}
		if isLiteral(value) && (!p.named || byName(name, value)) && (p.accept == nil || p.accept(name, value)) {
			spans = append(spans, span{match[last], match[last+1]})
		}
	}
	return spans
}

const (
	// secretName matches at least the names to which roleOfName gives a role.
	secretName = `[\w.-]*(?i:pass|pw|regcode|token|secret|key|cred|auth|dockerc|pat)[\w.-]*`
	quoted     = `"((?:[^"\\\n]|\\.)*)["…]|'((?:[^'\n]|'')*)'`
)

var (
	// portAndPath matches the text after the host in oci://registry:5000/chart@sha256:…, which only looks like a password.
	portAndPath = regexp.MustCompile(`^\d+[/,?]`)
	signatures  = set("sig signature x-amz-signature x-goog-signature key code auth secret jwt")
)

func byName(name, value string) bool { return roleOfName(name).isCredential(value) }

// inProse are the patterns that show a credential in any kind of text.
var inProse = []pattern{
	{
		hints:      []string{"@"},
		expression: regexp.MustCompile(`(://)[^\s/:"]*:([^\s/"]+|[^\s@":]+)@`),
		accept: func(_, password string) bool {
			return !portAndPath.MatchString(password) || !strings.Contains(password, "/")
		},
	},
	// A token in place of the user name. The names of people are shorter.
	{hints: []string{"@"}, expression: regexp.MustCompile(`https?://([\w.%~+=-]{16,})(?::|:x-oauth-basic)?@`)},
	// A proxy URL without its scheme. The port is required, since oidc:me@example.org could be a user name.
	{
		hints:      []string{"@"},
		expression: regexp.MustCompile(`(?:^|[\s="'])[\w.%-]+:([^\s/"']+)@[\w.-]+:\d{2,5}(?:$|[\s/"',])`),
	},
	{
		hints:      []string{"?"},
		expression: regexp.MustCompile(`[?&]([\w.-]+)=([^\s&#"'<\\]+)`),
		accept: func(name, value string) bool {
			return byName(name, value) || signatures[strings.ToLower(name)] && credential.isCredential(value)
		},
	},
	{
		hints:      []string{"="},
		expression: regexp.MustCompile(`(` + secretName + `)[ \t]?=[ \t]?(?:` + quoted + `|(?:(?:Bearer|Basic) )?([^\s"'&;,=][^\s"'&;,]*))`),
		named:      true,
	},
	{hints: []string{"curl"}, expression: regexp.MustCompile(`\s(?:-u|-U|--user)[ =]["']?[^\s:]+:([^\s"']+)`)},
	{hints: []string{"--proxy-user"}, expression: regexp.MustCompile(`--proxy-user[ =]["']?[^\s:]+:([^\s"']+)`)},
	{hints: []string{" login "}, expression: regexp.MustCompile(`(?:docker|podman|registry|oc) login .*?-p[ =]["']?([^\s"']+)`)},
	// An entry of .netrc.
	{hints: []string{"machine "}, expression: regexp.MustCompile(`machine \S+\s+login \S+\s+password (\S+)`)},
	{hints: []string{"Bearer ", "Basic "}, expression: regexp.MustCompile(`(?:Bearer|(?i:authorization)"?[:=] *"?Basic) ([\w.~+/=-]{12,})`)},
	{hints: []string{"PRIVATE KEY"}, expression: regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n)*((?:[\w+/=:,\s\\]|-[^-])*[\w+/=])`)},
	{hints: []string{"hooks.slack.com"}, expression: regexp.MustCompile(`hooks\.slack\.com/services/([\w/-]+)`)},
	// Tokens that have a prefix from their issuer.
	{
		hints:      []string{"nvapi-", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "hf_", "xoxb-", "xoxp-", "eyJ"},
		expression: regexp.MustCompile(`\b((?:nvapi-|gh[pos]_|github_pat_|glpat-|xox[bp]-)[\w-]{20,}|hf_[A-Za-z0-9]{30,}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+)`),
	},
}

// afterFlag matches the argument after a flag. It is not in inProse, since in a message ordinary words may follow a flag's name.
var afterFlag = pattern{hints: []string{"--"}, expression: regexp.MustCompile(`(?:^|\s)(--` + secretName + `)[ \t]+(?:` + quoted + `|([^\s"'-][^\s"']*))`), named: true}

func spansInProse(text string) []span {
	return append(spansOf(inProse, text), afterFlag.spans(text)...)
}

func spansOf(patterns []pattern, text string) []span {
	var spans []span
	for _, p := range patterns {
		spans = append(spans, p.spans(text)...)
	}
	return spans
}
