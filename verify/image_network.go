package verify

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var networkProbe = probe("image_system.network", "environment")

var networkCheck = check{
	id: "image.network", layer: "image", applies: standard(),
	means:  "NCCL's settings neither fix an interface nor admit loopback. An image set up for RDMA has libibverbs and a provider. Needs no Python.",
	remedy: "Leave `NCCL_SOCKET_IFNAME` to the cluster; install `ibverbs-providers`.",
	probes: withPython(settingsProbe, networkProbe), gather: withoutPython(networkProbe, inspectNetwork), gathered: []string{networkProbe.Name},
	judge: judgeNetwork,
}

type networkFacts struct {
	Files     []ncclFile `json:"files"` // the first to set a variable wins
	Verbs     bool       `json:"verbs"`
	Providers bool       `json:"providers"`
}

type ncclFile struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

type ncclSetting struct{ value, source string }

var ncclLine = regexp.MustCompile(`(?m)^(NCCL_\w+)=([^\r\n]*)`)

func (f networkFacts) settings(env map[string]string) map[string]ncclSetting {
	all := map[string]ncclSetting{}
	for _, file := range slices.Backward(f.Files) {
		for _, line := range ncclLine.FindAllStringSubmatch(file.Text, -1) {
			all[line[1]] = ncclSetting{line[2], file.Path}
		}
	}
	for name, value := range env {
		all[name] = ncclSetting{value, "the environment"}
	}
	return all
}

func judgeNetwork(s *subject) outcome {
	found, known := facts[networkFacts](s, networkProbe.Name)
	if !known {
		return s.unread(networkProbe)
	}
	configured, _ := s.imageSettings()
	settings := found.settings(configured.Env)
	var all findings
	// At launch, or on the machine itself, naming an interface is just what the cluster should do.
	atLaunch := s.launch.Here || slices.Contains(s.launch.Env, "NCCL_SOCKET_IFNAME")
	switch choice := settings["NCCL_SOCKET_IFNAME"]; {
	case choice.value == "":
	case admitsLoopback(choice.value):
		all.add(warn("NCCL_SOCKET_IFNAME=%s in %s lets NCCL choose loopback, where other nodes cannot reach it", choice.value, choice.source).
			withFix("remove the setting, or make it ^lo,docker"))
	case choice.value[0] != '^' && !atLaunch:
		all.add(warn("NCCL_SOCKET_IFNAME=%s in %s names an interface that other clusters may lack", choice.value, choice.source).
			withFix("remove the setting from the image, and give it at launch"))
	}
	if sign := wantsRDMA(settings); sign != "" && (!found.Verbs || !found.Providers) {
		lacking := map[bool]string{false: "libibverbs", true: "provider for libibverbs"}[found.Verbs]
		all.add(failIf(sign == "NCCL_NET", "%s asks for RDMA, but the image has no %s, so NCCL cannot use it", sign, lacking).
			withFix("add libibverbs1 and ibverbs-providers under apt"))
	}
	if found.Verbs && found.Providers {
		return all.or(pass("NCCL may choose its interface, and can use RDMA"))
	}
	return all.or(pass("NCCL may choose its interface; without libibverbs and its providers it uses TCP between nodes"))
}

// admitsLoopback reads the list as NCCL does: prefixes, or exact names after =, all excluded after ^.
func admitsLoopback(list string) bool {
	list, excludes := strings.CutPrefix(list, "^")
	list, exact := strings.CutPrefix(list, "=")
	listed := slices.ContainsFunc(strings.Split(list, ","), func(name string) bool {
		return name == "lo" || name == "l" && !exact
	})
	return listed != excludes
}

// wantsRDMA names the setting which shows that the image is meant for it.
func wantsRDMA(settings map[string]ncclSetting) string {
	switch {
	case strings.EqualFold(settings["NCCL_NET"].value, "IB"):
		return "NCCL_NET"
	case settings["NCCL_IB_DISABLE"].value == "1":
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if strings.HasPrefix(name, "NCCL_IB_") {
			return name
		}
	}
	return ""
}
