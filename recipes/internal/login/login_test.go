package login

import "testing"

func TestStripTakesTheLoginAndLeavesTheRef(t *testing.T) {
	for _, login := range []string{"", "token@", "u:p@", "u:p@ss@", "me@example.com:p@", "u:ab/cd@", "u:/ab@", "u:1a/b/c@", "u:a/b@c@", "u:${TOKEN}@"} {
		for _, rest := range []string{"host/simple", "host/a/b.git@main", "host:8080/a@v1/x", "host:${PORT}/a@main", "[::1]:80/a@main"} {
			if got := Strip("git+https://" + login + rest); got != "git+https://"+rest {
				t.Errorf("%s%s became %s", login, rest, got)
			}
		}
	}
}
