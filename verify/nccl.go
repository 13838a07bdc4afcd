package verify

import (
	"slices"

	"github.com/imgsmith/imgsmith/verify/internal/probes"
	"github.com/imgsmith/imgsmith/verify/report"
)

const (
	ncclVersion   = "nccl.version"
	ncclAllReduce = "nccl.all-reduce"

	allReduceName  = "nccl.all_reduce"
	bandwidthName  = "nccl.bandwidth"
	bandwidthBytes = 128 << 20

	fixNCCL = "give it more shared memory with --shm-size; if --env NCCL_P2P_DISABLE=1 helps, the host's PCIe ACS or IOMMU setting is the cause"
)

var ncclChecks = []check{
	{id: ncclVersion, layer: "nccl", applies: standard((*subject).hasNCCL), needs: []string{imagePython, torchBuild}, fix: fixTorch,
		probes: libraryProbes("nccl"), judge: on(libraryName("nccl"), judgeNCCLVersion)},
	{id: ncclAllReduce, layer: "nccl", applies: standard((*subject).hasNCCL), gpu: true, needs: []string{driverKernel, torchBuild, ncclVersion}, fix: fixNCCL,
		probes: allReduceProbes, judge: on(allReduceName, judgeAllReduce)},
	{id: "nccl.bandwidth", layer: "nccl", applies: standard((*subject).hasNCCL, wantsBandwidth), gpu: true, needs: []string{driverKernel, ncclAllReduce}, fix: fixNCCL,
		probes: bandwidthProbes, judge: judgeBandwidth},
}

// ncclProbe keeps NCCL on loopback, whichever interface the image names: the container has no other.
func (s *subject) ncclProbe(function string) probes.Request {
	request := probeWith(function, "ranks", map[string]any{"torch": s.hasTorch()})
	request.Env = map[string]string{"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_NET": "Socket", "NCCL_NET_PLUGIN": "none"}
	return request
}

func allReduceProbes(s *subject) []probes.Request {
	return []probes.Request{s.ncclProbe(allReduceName)}
}

func wantsBandwidth(s *subject) bool {
	return s.reaches(report.Full) || s.promise.Verify.NCCL.MinBusBandwidth > 0
}

func bandwidthProbes(s *subject) []probes.Request {
	if len(s.gpus()) < 2 {
		return nil
	}
	request := alone(s.ncclProbe(bandwidthName))
	request.Arguments["size"] = bandwidthBytes
	return []probes.Request{request}
}

func judgeNCCLVersion(s *subject, found libraryFacts) outcome {
	if found.Version == "" && s.promise.Tuple.NCCL == "" && s.promise.Verify.NCCL.MinBusBandwidth == 0 {
		return skip(report.NotOffered, "this torch was built without NCCL")
	}
	return found.against("NCCL", s.promise.Tuple.NCCL)
}

// allReduceFacts hold, for each rank, the different groups of four sums that it received.
type allReduceFacts struct{ Received [][][4]float64 }

// judgeAllReduce knows that rank r, counted from 1, sends r, 2r, 3r, 4r over and over.
func judgeAllReduce(s *subject, found allReduceFacts) outcome {
	ranks := len(s.gpus())
	if len(found.Received) != ranks {
		return fail("%s took part, but there are %s", count(len(found.Received), "rank"), count(ranks, "GPU")).
			withFix("look for code in the image that hides GPUs as Python starts")
	}
	sum := float64(ranks * (ranks + 1) / 2)
	right := [4]float64{sum, 2 * sum, 3 * sum, 4 * sum}
	for rank, groups := range found.Received {
		if !slices.Equal(groups, [][4]float64{right}) {
			return fail("rank %d received %v, where every sum should be %v", rank, groups, right).withFix(fixNCCL)
		}
	}
	return pass("right sums across %s", count(ranks, "rank"))
}

type bandwidthFacts struct{ Ranks, Bytes, Seconds float64 }

func judgeBandwidth(s *subject) outcome {
	if len(s.gpus()) < 2 {
		return skip(report.NotOffered, "bus bandwidth needs two GPUs, and this host offers one")
	}
	found, _ := facts[bandwidthFacts](s, bandwidthName)
	if found.Ranks < 2 || found.Seconds <= 0 {
		return nonsense()
	}
	measured := found.Bytes / found.Seconds / 1e9 * 2 * (found.Ranks - 1) / found.Ranks // as nccl-tests defines it
	if least := s.promise.Verify.NCCL.MinBusBandwidth; measured < least {
		return fail("bus bandwidth is %.1f GB/s, and the recipe requires %g", measured, least).
			withFix("look for NCCL_P2P_DISABLE or NCCL_SHM_DISABLE in the image, and at nvidia-smi topo -m; or lower verify.nccl.min_busbw")
	}
	return pass("%.1f GB/s across %g GPUs", measured, found.Ranks)
}
