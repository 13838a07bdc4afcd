package convert

import (
	"regexp"
	"strings"
)

const (
	secretWords = `(?:token|secret|passw(?:or)?d|api[_-]?key|access[_-]?key|private[_-]?key|credentials?|_key|_pass|_pwd|_pat|_auth)`
	// literal is a value that is written out, as against one that comes from a variable or a command.
	literal = `("[^"$][^"]*"|'[^']+'|[^\s"'$&;|=` + "`" + `-][^\s"'&;|]*)`
)

var (
	secretName = regexp.MustCompile(`(?i)` + secretWords + `(?:[_-]id)?$|(?:^|_)(?:token|secret|password)_|^(?:pass|pat)$`)
	userinfo   = regexp.MustCompile(`://([^\s/]*(?:/[^\s/@:]*)?)@`)
	// harmlessUser is git's account, or a login whose secret part comes from a variable.
	harmlessUser = regexp.MustCompile(`^(?:git|(?:[^:]*:)?\$(?:\{\w+\}|\w+|\(.*\))(?::x-oauth-basic|:)?)$`)

	// credentials match the ways in which commands and addresses carry a secret. The first group is kept.
	credentials = []*regexp.Regexp{
		regexp.MustCompile(`(?i)(\b[\w.-]*` + secretWords + `(?:_id)?["']?(?:=|: ))` + literal),
		regexp.MustCompile(`(?i)([?&](?:sig|signature|key|auth|x-amz-[\w-]+|x-goog-[\w-]+)=)` + literal),
		regexp.MustCompile(`(?i)([\s"]--[\w-]*(?:token|password|api-key|secret)(?:\s+|",\s*))` + literal),
		regexp.MustCompile(`(?i)((?:authorization|private-token|x-api-key):\s*(?:(?:bearer|basic|token)\s+)?)[\w./+=~-]{8,}`),
		regexp.MustCompile(`(\bcurl\b[^|;&\n]*\s(?:-u|--user)[ =]?)["']?[^\s:]+:[^\s$]+`),
		regexp.MustCompile(`((?:\blogin\b[^|;&\n]*|\bsshpass|\buseradd\b[^|;&\n]*)\s-p ?)` + literal),
		regexp.MustCompile(`(\bwandb login\s+|\blogin \S+ password\s+|\baws_secret_access_key\s+|\b(?:http-basic\.\S+ \S+|pypi-token\.\S+)\s+)` + literal),
		regexp.MustCompile(`(\b(?:echo|printf)\s+)\S+:[^\s$]+\s*\|\s*(?:sudo\s+)?chpasswd`),
		regexp.MustCompile(`(anaconda\.\w+/t/|dl\.cloudsmith\.io/)[\w-]{12,}`),
		regexp.MustCompile(`(\b)(?:hf_[A-Za-z0-9]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|pypi-AgE[\w-]{20,}|sk-[\w-]{32,}|AKIA[0-9A-Z]{16})`),
		regexp.MustCompile(`(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?s:.*)`),
	}
)

// isSecret says whether a variable holds a credential, by its name or by its value.
func isSecret(name, value string) bool {
	return value != "" && isNamedSecret(name, value) || holdsCredential(value)
}

// plainSetting is a switch, a count or a path, as in USE_TOKEN=true or TOKEN_FILE=/run/secrets/token.
var plainSetting = regexp.MustCompile(`(?i)^(true|false|yes|no|on|off|\d{1,4}|/[a-z.]+/[\w./-]+)$`)

func isNamedSecret(name, value string) bool {
	return secretName.MatchString(name) && !plainSetting.MatchString(value)
}

func holdsCredential(text string) bool { return redact(text) != text }

func redact(text string) string {
	text = withoutLogin(text)
	for _, credential := range credentials {
		text = credential.ReplaceAllString(text, "${1}***")
	}
	return text
}

// withoutLogin takes the user and the password out of the addresses in a text.
func withoutLogin(text string) string {
	return userinfo.ReplaceAllStringFunc(text, func(match string) string {
		login := match[len("://") : len(match)-1]
		// In github.com/repository@v1 the @ starts a revision. A password may hold a slash, but follows a colon.
		if host, _, isPath := strings.Cut(login, "/"); harmlessUser.MatchString(login) || isPath && !hasPassword(host) {
			return match
		}
		return "://"
	})
}

func hasPassword(authority string) bool {
	_, rest, found := strings.Cut(authority, ":")
	return found && !isNumber(rest)
}
