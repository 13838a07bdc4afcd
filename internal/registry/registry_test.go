package registry

import (
	"strings"
	"testing"

	"github.com/imgsmith/imgsmith/internal/fault"
)

func TestOnlyDockerHubMovesToTheMirror(t *testing.T) {
	pin := "@sha256:" + strings.Repeat("a", 64)
	for _, test := range []struct{ mirror, reference, want string }{
		{"", "nvidia/cuda:12", "index.docker.io/nvidia/cuda:12"},
		{"mirror.example:5000", "nvidia/cuda:12", "mirror.example:5000/nvidia/cuda:12"},
		{"https://mirror.example/hub/", "docker.io/ubuntu" + pin, "mirror.example/hub/library/ubuntu" + pin},
		{"http://mirror.example", "nvidia/cuda:12" + pin, "mirror.example/nvidia/cuda" + pin},
		{"mirror.example", "registry.example/base:1", "registry.example/base:1"},
	} {
		t.Setenv(mirrorVariable, test.mirror)
		if got, err := Mirrored(test.reference); err != nil || got.Name() != test.want {
			t.Errorf("%s through %q: %v, %v; want %s", test.reference, test.mirror, got, err, test.want)
		}
	}
}

func TestAMirrorWithCredentialsIsRefusedWithoutShowingThem(t *testing.T) {
	t.Setenv(mirrorVariable, "https://user:made-up@mirror.example")
	if _, err := Mirrored("nvidia/cuda:12"); fault.ExitCode(err) != fault.ExitUsage || strings.Contains(err.Error(), "made-up") {
		t.Errorf("got %v", err)
	}
}
