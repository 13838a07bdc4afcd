package docker

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/docker/cli/opts"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/internal/progress"
)

// GPURequest is the device request that docker run makes for a value of --gpus. Empty means all.
func GPURequest(gpus string) (container.DeviceRequest, error) {
	var parsed opts.GpuOpts
	if err := parsed.Set(cmp.Or(gpus, "all")); err != nil {
		return container.DeviceRequest{}, badGPUs(gpus, err)
	}
	request := parsed.Value()[0]
	switch named := len(request.DeviceIDs) > 0; {
	case named && request.Count != 0:
		return container.DeviceRequest{}, badGPUs(gpus, errors.New("it has both devices and a count"))
	case named && request.DeviceIDs[0] == "", !named && request.Count == 0:
		return container.DeviceRequest{}, badGPUs(gpus, errors.New("it asks for no GPU"))
	}
	return container.DeviceRequest(request), nil
}

func badGPUs(gpus string, err error) error {
	return fault.Usage("cannot use --gpus %s: %w", gpus, err).
		WithFix(`write all, a count, device=0, or '"device=0,1"' with both pairs of quotes, as for docker run`)
}

// gpuFaults are the ways in which a host refuses to start any container with a GPU. The first that matches counts.
var gpuFaults = []struct {
	pattern    *regexp.Regexp
	cause, fix string
}{
	{regexp.MustCompile(`could not select device driver|failed to discover GPU vendor`),
		"the Docker engine cannot hand out GPUs",
		"on a machine with an NVIDIA GPU, install the NVIDIA Container Toolkit and restart Docker"},
	{regexp.MustCompile(`unsatisfied condition`),
		"the NVIDIA driver is older than the image requires",
		"upgrade the driver, or build for this one with targets.driver in the recipe"},
	{regexp.MustCompile(`(?i)driver/library version mismatch|ERROR_LIB_RM_VERSION_MISMATCH`),
		"the NVIDIA driver was upgraded, but the old kernel module is still loaded",
		"reboot the host"},
	{regexp.MustCompile(`(?i)driver.not.loaded|load library failed|ERROR_LIBRARY_NOT_FOUND|no adapters were found|nvidia-container-cli: initialization error`),
		"the NVIDIA driver is not installed or not loaded",
		"install the driver, and check that nvidia-smi works on the host"},
	{regexp.MustCompile(`unknown device|unresolvable CDI devices`),
		"the host has no such GPU",
		"give --gpus a device that nvidia-smi -L lists; with CDI, regenerate the specification with nvidia-ctk cdi generate"},
	{regexp.MustCompile(`(?i)(mount|stat|open)[^:]*(nvidia|libcuda)[^:]*: no such file`),
		"the host's list of driver files is out of date",
		"regenerate the CDI specification with nvidia-ctk cdi generate"},
	{regexp.MustCompile(`BPF_CGROUP_DEVICE|failed to add device rules`),
		"the engine may not give containers access to devices",
		"with rootless Docker, use CDI or run nvidia-ctk config --set nvidia-container-cli.no-cgroups --in-place"},
	{regexp.MustCompile(`invoking the NVIDIA Container Runtime Hook directly`),
		"the NVIDIA Container Toolkit is set to a mode that the engine's default runtime does not use",
		"run nvidia-ctk runtime configure --runtime=docker --set-as-default and restart Docker"},
}

// GPUFault explains why a container with a GPU did not start. It is nil unless the host is known to be the cause.
func GPUFault(startErr error) error {
	for _, known := range gpuFaults {
		if known.pattern.MatchString(startErr.Error()) {
			return fault.Host("%s (%w)", known.cause, startErr).WithFix("%s", known.fix)
		}
	}
	return nil
}

// CheckGPU finds out whether the engine can hand out those GPUs, without pulling an image.
//
// It starts an empty container. The runtime sets devices up before it looks for the command,
// so the start fails either way, and the error tells how far it came. Only a known fault of
// the host counts: the toolkit's hooks may stumble over a root with nothing in it.
func (e *Engine) CheckGPU(ctx context.Context, gpus string) error {
	request, err := GPURequest(gpus)
	if err != nil {
		return err
	}
	Sweep(ctx, e.Client)
	labels := Lease(time.Minute)
	id, err := e.loadEmpty(ctx, labels)
	if err != nil {
		return err
	}
	defer removeImage(ctx, e.Client, id)
	created, err := Create(ctx, e.Client,
		&container.Config{Image: id, Cmd: []string{"/absent"}, Labels: labels},
		&container.HostConfig{NetworkMode: network.NetworkNone, Resources: container.Resources{DeviceRequests: []container.DeviceRequest{request}}})
	if err != nil {
		return cmp.Or(GPUFault(err), Failure(ctx, "create a container", err))
	}
	defer Remove(ctx, e.Client, created)
	if err := e.Client.ContainerStart(ctx, created, container.StartOptions{}); err != nil {
		return cmp.Or(ctx.Err(), GPUFault(err))
	}
	return nil
}

// loadEmpty loads an image without files. Its labels make it differ from that of any other run.
func (e *Engine) loadEmpty(ctx context.Context, labels map[string]string) (string, error) {
	version, err := e.Client.ServerVersion(ctx)
	if err != nil {
		return "", Failure(ctx, "describe itself", err)
	}
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: version.Arch, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Labels: labels},
	})
	if err != nil {
		return "", err
	}
	const emptyTarSize = 1024
	if img, err = mutate.AppendLayers(img, static.NewLayer(make([]byte, emptyTarSize), types.DockerUncompressedLayer)); err != nil {
		return "", err
	}
	finishing, cancel := uninterrupted(progress.With(ctx, nil))
	defer cancel()
	return e.Load(finishing, img, "")
}
