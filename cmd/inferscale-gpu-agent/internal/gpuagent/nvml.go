//go:build linux && cgo

package gpuagent

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>

// NVML is looked up at run time, like DCGM, so that the agent builds and starts without a driver.
// Each function returns NVML's status, or -1 for a missing library or symbol.

static int start_nvml(void **library) {
	if (!*library) *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
	int (*init)(void) = *library ? dlsym(*library, "nvmlInit_v2") : NULL;
	return init ? init() : -1;
}

static int find_instance(void *library, const char *uuid, char *parent_uuid, unsigned size, unsigned *instance) {
	int (*by_uuid)(const char *, void **) = dlsym(library, "nvmlDeviceGetHandleByUUID");
	int (*instance_of)(void *, unsigned *) = dlsym(library, "nvmlDeviceGetGpuInstanceId");
	int (*parent_of)(void *, void **) = dlsym(library, "nvmlDeviceGetDeviceHandleFromMigDeviceHandle");
	int (*uuid_of)(void *, char *, unsigned) = dlsym(library, "nvmlDeviceGetUUID");
	if (!by_uuid || !instance_of || !parent_of || !uuid_of) return -1;

	void *device, *parent;
	int status = by_uuid(uuid, &device);
	if (!status) status = instance_of(device, instance);
	if (!status) status = parent_of(device, &parent);
	if (!status) status = uuid_of(parent, parent_uuid, size);
	return status;
}
*/
import "C"

import (
	"fmt"
	"strconv"
	"unsafe"
)

// uuidBytes is NVML_DEVICE_UUID_V2_BUFFER_SIZE.
const uuidBytes = 96

// newMIGResolver loads NVML on first use, so a node without MIG never needs it.
func newMIGResolver() migResolver {
	library, started := new(unsafe.Pointer), false
	return func(uuid string) (deviceID, error) {
		if !started {
			status := C.start_nvml(library)
			if status != 0 {
				return deviceID{}, fmt.Errorf("MIG devices need libnvidia-ml.so.1, which did not start (status %d): "+
					"run the agent under the NVIDIA container runtime", status)
			}
			started = true
		}
		name := C.CString(uuid)
		defer C.free(unsafe.Pointer(name))
		var parent [uuidBytes + 1]C.char
		var instance C.uint
		status := C.find_instance(*library, name, &parent[0], uuidBytes, &instance)
		if status != 0 {
			return deviceID{}, fmt.Errorf("NVML cannot find a pod's MIG device (status %d): "+
				"set NVIDIA_MIG_MONITOR_DEVICES=all and grant SYS_ADMIN", status)
		}
		return deviceID{C.GoString(&parent[0]), strconv.FormatUint(uint64(instance), 10)}, nil
	}
}
