package secret

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A role says whether a value is a credential, going by its name or by its place in an object.
type role uint8

const (
	ordinary role = iota
	// credential is a value whose name shows that it is a credential.
	credential
	// secretOrName is a value under a key such as tlsSecret, which is more often the name of a Secret than a credential.
	secretOrName
	// secretData is any value in a Secret's data or stringData.
	secretData
	// label is public whatever its name: it is a label or selector that decides placement, or a SealedSecret's encrypted data.
	label
	// parameter is an entry of Argo CD's parameters whose value is a credential.
	parameter
)

func set(words string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		members[word] = true
	}
	return members
}

var (
	// Every name that has a role contains one of these stems. Most names contain none, and need not be split into words.
	stems = []string{"pass", "pwd", "token", "secret", "key", "cred", "auth", "dockerc", "pat", "pw", "regcode"}
	// credentialEnd also matches words that are written as one, such as PGPASSWORD.
	credentialEnd = regexp.MustCompile(`(passwords?|passwd|passphrase|userpwd|regcode|token|credentials?|creds|authorization|dockerconfigjson|dockercfg|(api|access|secret|private|ssh|licen[sc]e)key|clientsecret)$`)
	// suffixes say how a credential is encoded or where it is used. They do not change the role of a name.
	suffixes = set("value data string text b64 base64 base encoded plain json pem tok header " +
		"prod production prd staging stage stg dev test qa ro rw read write admin old new current previous primary secondary")
	// A name with one of these words refers to a credential that is kept elsewhere.
	indirect      = set("existing")
	aboutPassword = set("file path dir name ref env key field secret command cmd helper url length policy mode type encryption algorithm ttl expiry auth authentication")
	secretKinds   = set("client app application api shared jwt oauth oidc consumer hmac signing session cookie access key")
	keyKinds      = set("api access secret private license licence encryption signing master account auth app client ngc ssh tls activation subscription shared routing integration")
	// publicKinds are the words before _KEY or _SECRET in environment variables that are not credentials.
	publicKinds = set("label taint toleration topology annotation selector config configmap map public pub gpg cache sort partition node resource pull tls cert ca name")
)

func roleOfName(name string) role {
	if !hasStem(name) {
		return ordinary
	}
	words := wordsOf(name)
	if i := slices.Index(words, "for"); i > 0 {
		words = words[:i]
	}
	for len(words) > 1 && (suffixes[words[len(words)-1]] || isDigits(words[len(words)-1])) {
		words = words[:len(words)-1]
	}
	if len(words) == 0 || slices.ContainsFunc(words, func(word string) bool { return indirect[word] }) {
		return ordinary
	}
	last := words[len(words)-1]
	kind := ""
	if len(words) > 1 {
		kind = words[len(words)-2]
	}
	variable := name == strings.ToUpper(name)
	switch {
	case last == "secret" && (secretKinds[kind] || variable && !publicKinds[kind]):
		return credential
	case last == "secret", last == "auth", last == "credentials" && !variable:
		return secretOrName
	case last == "key" && (keyKinds[kind] || variable && kind != "" && !publicKinds[kind]):
		return credential
	case last == "pass", (last == "pwd" || last == "pw" || last == "pat") && kind != "", credentialEnd.MatchString(last):
		return credential
	case variable && slices.Contains(words, "password") && !slices.ContainsFunc(words, func(word string) bool { return aboutPassword[word] }):
		return credential
	}
	return ordinary
}

// MayName reports whether a key, such as auth or passwords, may name one or more credentials.
func MayName(key string) bool {
	return roleOfName(key) != ordinary || roleOfName(strings.TrimSuffix(key, "s")) != ordinary
}

func hasStem(name string) bool {
	lower := strings.ToLower(name)
	return slices.ContainsFunc(stems, func(stem string) bool { return strings.Contains(lower, stem) })
}

// wordsOf splits a name into lower-case words. NGC_API_KEY, ngcAPIKey and ngc-api-key give the same result.
func wordsOf(name string) []string {
	var spaced strings.Builder
	runes := []rune(name)
	for i, r := range runes {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			spaced.WriteByte(' ')
			continue
		}
		lowerFollows := i+1 < len(runes) && unicode.IsLower(runes[i+1])
		if i > 0 && unicode.IsUpper(r) && (!unicode.IsUpper(runes[i-1]) || lowerFollows) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
	}
	return strings.Fields(spaced.String())
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// isSecretFlag reports whether the argument after this one is a credential.
func isSecretFlag(argument string) bool {
	return strings.HasPrefix(argument, "-") && !strings.ContainsAny(argument, "= \n") && roleOfName(argument) == credential
}

var (
	switches = set("true false yes no on off none null auto enabled disabled required optional ~")
	// placeholder matches the start of text that a shell, Kubernetes or a template replaces, and gpufleet's own markers.
	placeholder = regexp.MustCompile(`^(\$[({]|\$oauthtoken$|\$[A-Z_][A-Z0-9_]*$|\{\{|<[^<>]+>$|<removed|__[A-Z_]+__$|ENC\[|vault:|ref\+[a-z]+://|op://|e30=$|\*+$|` + reference + `|` + Masked + `$)`)
	filePath    = regexp.MustCompile(`^(/[a-z0-9._-]+){2,}/?$`)
	objectName  = regexp.MustCompile(`^[a-z0-9][a-z0-9./-]*$`)
)

// isLiteral reports whether text is an actual value: neither blank nor a placeholder.
func isLiteral(text string) bool {
	return strings.TrimSpace(text) != "" && !placeholder.MatchString(text) && !strings.HasSuffix(text, Removed)
}

// isCredential reports whether the whole of text is a credential when it has this role.
func (r role) isCredential(text string) bool {
	if r == ordinary || r == label || r == parameter || !isLiteral(text) {
		return false
	}
	if r == secretData {
		return true
	}
	const shortestPIN = 4
	isSwitch := switches[strings.ToLower(text)] || isDigits(text) && len(text) < shortestPIN
	if isSwitch || filePath.MatchString(text) {
		return false
	}
	return r == credential || !objectName.MatchString(text) && !strings.Contains(text, " ")
}
