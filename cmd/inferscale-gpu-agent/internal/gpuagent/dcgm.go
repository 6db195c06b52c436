//go:build linux && cgo

package gpuagent

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"
)

// entity is a GPU or a MIG instance, as DCGM numbers them.
type entity struct {
	dcgm.GroupEntityPair
	// gpu is the GPU that holds a MIG instance, or the entity itself.
	gpu dcgm.GroupEntityPair
	// instance is "" for a whole GPU.
	instance string
}

// dcgmEngine is the process's one connection: go-dcgm keeps it in a global.
type dcgmEngine struct {
	interval time.Duration
	watched  []entity
	// undo releases the watch, last step first.
	undo []func() error
}

func watchedFields() []dcgm.Short {
	return []dcgm.Short{
		dcgm.DCGM_FI_DEV_GPU_UUID, dcgm.DCGM_FI_DEV_GPU_NAME, dcgm.DCGM_FI_DEV_GPU_MINOR_NUMBER,
		dcgm.DCGM_FI_DEV_FB_USED, dcgm.DCGM_FI_DEV_FB_FREE, dcgm.DCGM_FI_DEV_GPU_UTIL_RATIO,
	}
}

func connect(where HostEngine, interval time.Duration) (engine, error) {
	// go-dcgm takes "the address is a Unix socket" as a string.
	const unixSocket, tcpSocket = "1", "0"
	var err error
	switch {
	case where.address == "":
		_, err = dcgm.Init(dcgm.Embedded)
	case where.unix:
		_, err = dcgm.Init(dcgm.Standalone, where.address, unixSocket)
	default:
		_, err = dcgm.Init(dcgm.Standalone, where.address, tcpSocket)
	}
	switch {
	case err == nil:
		return &dcgmEngine{interval: interval}, nil
	case strings.Contains(err.Error(), "libdcgm.so.4 not found"):
		return nil, fmt.Errorf("%w: run the agent in an image that has DCGM 4, "+
			"or add the library's folder to LD_LIBRARY_PATH", errNoLibrary)
	}
	return nil, err
}

// close ignores errors, which every call returns once the connection is lost.
func (e *dcgmEngine) close() {
	e.unwatch()
	_ = dcgm.Shutdown()
}

// read lists the entities each time, because MIG instances come and go.
func (e *dcgmEngine) read() ([]device, error) {
	entities, err := listEntities()
	if err != nil {
		return nil, err
	}
	if !slices.Equal(entities, e.watched) {
		e.unwatch()
		if err := e.watch(entities); err != nil {
			return nil, err
		}
	}
	pairs := make([]dcgm.GroupEntityPair, len(entities))
	for i, one := range entities {
		pairs[i] = one.GroupEntityPair
	}
	values, err := dcgm.EntitiesGetLatestValues(pairs, watchedFields(), 0)
	if err != nil {
		return nil, fmt.Errorf("reading values: %w", err)
	}
	return devicesOf(entities, values, time.Now().Add(-freshFor(e.interval)))
}

func listEntities() ([]entity, error) {
	gpus, err := dcgm.GetSupportedDevices()
	if err != nil {
		return nil, fmt.Errorf("listing GPUs: %w", err)
	}
	if len(gpus) == 0 {
		return nil, errors.New("DCGM sees no GPU: run the agent on a GPU node, with NVIDIA_VISIBLE_DEVICES=all")
	}
	var entities []entity
	for _, id := range gpus {
		pair := dcgm.GroupEntityPair{EntityGroupId: dcgm.FE_GPU, EntityId: id}
		entities = append(entities, entity{GroupEntityPair: pair, gpu: pair})
	}
	hierarchy, err := dcgm.GetGPUInstanceHierarchy()
	if err != nil {
		return nil, err
	}
	// Memory belongs to GPU instances; the compute instances inside one share it.
	for _, listed := range hierarchy.EntityList[:hierarchy.Count] {
		if listed.Entity.EntityGroupId == dcgm.FE_GPU_I {
			instance := strconv.FormatUint(uint64(listed.Info.NvmlInstanceId), 10)
			entities = append(entities, entity{listed.Entity, listed.Parent, instance})
		}
	}
	return entities, nil
}

func (e *dcgmEngine) watch(entities []entity) error {
	// A standalone engine refuses a name that another client, or a lost connection, still holds.
	name := "inferscale-" + rand.Text()
	group, err := dcgm.CreateGroup(name)
	if err != nil {
		return err
	}
	e.undo = append(e.undo, func() error { return dcgm.DestroyGroup(group) })
	for _, one := range entities {
		if err := dcgm.AddEntityToGroup(group, one.EntityGroupId, one.EntityId); err != nil {
			return err
		}
	}
	fields, err := dcgm.FieldGroupCreate(name, watchedFields())
	if err != nil {
		return err
	}
	e.undo = append(e.undo,
		func() error { return dcgm.FieldGroupDestroy(fields) },
		func() error { return dcgm.UnwatchFields(fields, group) })
	const anyAge, samplesKept = 0, 1
	if err := dcgm.WatchFieldsWithGroupEx(fields, group, e.interval.Microseconds(), anyAge, samplesKept); err != nil {
		return err
	}
	e.watched = entities
	return nil
}

func (e *dcgmEngine) unwatch() {
	for _, step := range slices.Backward(e.undo) {
		_ = step()
	}
	e.watched, e.undo = nil, nil
}

// fieldValues holds one entity's values. Those with a bad status are left out.
type fieldValues map[dcgm.Short]*dcgm.FieldValue_v2

// devicesOf leaves out each value that is blank, or was sampled before oldest.
func devicesOf(entities []entity, values []dcgm.FieldValue_v2, oldest time.Time) ([]device, error) {
	byEntity := make(map[dcgm.GroupEntityPair]fieldValues, len(entities))
	for i := range values {
		value := &values[i]
		isGPUMemory := value.EntityGroupId == dcgm.FE_GPU && value.FieldID == dcgm.DCGM_FI_DEV_FB_USED
		if isGPUMemory && value.Status == dcgm.DCGM_ST_NOT_WATCHED {
			return nil, errors.New("the host engine has dropped the agent's watch")
		}
		pair := dcgm.GroupEntityPair{EntityGroupId: value.EntityGroupId, EntityId: value.EntityID}
		if byEntity[pair] == nil {
			byEntity[pair] = make(fieldValues)
		}
		if value.Status == dcgm.DCGM_ST_OK {
			byEntity[pair][value.FieldID] = value
		}
	}

	var devices []device
	for _, one := range entities {
		found := deviceOf(one, byEntity[one.GroupEntityPair], byEntity[one.gpu], oldest)
		if found.uuid != "" {
			devices = append(devices, found)
		}
	}
	return devices, nil
}

// deviceOf names a device by the values of its GPU, and measures it by its own.
func deviceOf(one entity, own, gpu fieldValues, oldest time.Time) device {
	found := device{
		deviceID: deviceID{uuid: gpu.text(dcgm.DCGM_FI_DEV_GPU_UUID), instance: one.instance},
		index:    one.gpu.EntityId,
		model:    gpu.text(dcgm.DCGM_FI_DEV_GPU_NAME),
		values:   make(map[gauge]float64),
	}
	if minor, ok := gpu.number(dcgm.DCGM_FI_DEV_GPU_MINOR_NUMBER, time.Time{}); ok {
		found.file = fmt.Sprintf("nvidia%d", minor)
	}
	gauges := map[gauge]dcgm.Short{memoryUsed: dcgm.DCGM_FI_DEV_FB_USED, memoryFree: dcgm.DCGM_FI_DEV_FB_FREE}
	if one.instance == "" {
		gauges[utilization] = dcgm.DCGM_FI_DEV_GPU_UTIL_RATIO // A whole percentage, despite the name.
	}
	for name, field := range gauges {
		if value, ok := own.number(field, oldest); ok {
			found.values[name] = float64(value)
		}
	}
	return found
}

// number treats the 32-bit blanks as blank too: DCGM passes some through in 64-bit fields, and no
// real value here comes near them.
func (f fieldValues) number(field dcgm.Short, oldest time.Time) (int64, bool) {
	value := f[field]
	if value == nil || value.FieldType != dcgm.DCGM_FT_INT64 || time.UnixMicro(value.TS).Before(oldest) {
		return 0, false
	}
	number := value.Int64()
	return number, number >= 0 && number < dcgm.DCGM_FT_INT32_BLANK
}

// text treats DCGM's placeholders, such as <<<NULL>>>, as blank.
func (f fieldValues) text(field dcgm.Short) string {
	value := f[field]
	if value == nil || value.StringValue == nil || strings.HasPrefix(*value.StringValue, "<<<") {
		return ""
	}
	return strings.ToValidUTF8(*value.StringValue, "?")
}
