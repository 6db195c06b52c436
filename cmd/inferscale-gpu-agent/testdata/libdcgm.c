// A stand-in for libdcgm.so.4 and libnvidia-ml.so.1, with synthetic devices. It is compiled against
// go-dcgm's own headers. Every call rereads $STAND_IN/node, whose lines are:
//
//   gpu ID UUID MINOR USED FREE
//   mig ENTITY_ID GPU_ID NVML_INSTANCE_ID MIG_UUID USED FREE
//   engine GENERATION     0 is down; a change drops connections and watches
//   lag SECONDS           how old the samples are
//
// Calls that set up or tear down are appended to $STAND_IN/calls.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "dcgm_agent.h"

#define MAX 16

struct device {
    int group;
    unsigned id, gpu, number;
    char uuid[96];
    long long used, free;
};

struct node {
    struct device devices[MAX];
    int count, generation, lag;
};

static int connected, watching, member_count;
static dcgmGroupEntityPair_t members[MAX];

static FILE *open_file(const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("STAND_IN"), name);
    FILE *file = fopen(path, mode);
    if (!file) abort();
    return file;
}

static void note(const char *format, ...) {
    FILE *file = open_file("calls", "a");
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fputc('\n', file);
    fclose(file);
}

static struct node load(void) {
    struct node node = {.generation = 1};
    FILE *file = open_file("node", "r");
    char line[256];
    while (fgets(line, sizeof line, file) && node.count < MAX) {
        struct device d = {0};
        if (sscanf(line, " gpu %u %95s %u %lli %lli", &d.id, d.uuid, &d.number, &d.used, &d.free) == 5)
            d.group = DCGM_FE_GPU;
        else if (sscanf(line, " mig %u %u %u %95s %lli %lli", &d.id, &d.gpu, &d.number, d.uuid, &d.used, &d.free) == 6)
            d.group = DCGM_FE_GPU_I;
        if (d.group) node.devices[node.count++] = d;
        sscanf(line, " engine %d", &node.generation);
        sscanf(line, " lag %d", &node.lag);
    }
    fclose(file);
    return node;
}

static dcgmReturn_t status(void) {
    return connected && connected == load().generation ? DCGM_ST_OK : DCGM_ST_CONNECTION_NOT_VALID;
}

static dcgmReturn_t attach(dcgmHandle_t *handle) {
    *handle = 1;
    connected = load().generation;
    watching = 0;
    return status();
}

static dcgmReturn_t detach(void) {
    dcgmReturn_t result = status();
    connected = 0;
    return result;
}

const char *errorString(dcgmReturn_t result) {
    return result == DCGM_ST_CONNECTION_NOT_VALID ? "the connection is not valid" : "another error";
}

dcgmReturn_t dcgmInit(void) { return DCGM_ST_OK; }
dcgmReturn_t dcgmShutdown(void) { note("shutdown"); return DCGM_ST_OK; }
dcgmReturn_t dcgmStartEmbedded(dcgmOperationMode_t mode, dcgmHandle_t *handle) { note("embed"); return attach(handle); }
dcgmReturn_t dcgmStopEmbedded(dcgmHandle_t handle) { note("stop"); return detach(); }
dcgmReturn_t dcgmDisconnect(dcgmHandle_t handle) { note("disconnect"); return detach(); }
dcgmReturn_t dcgmUpdateAllFields(dcgmHandle_t handle, int wait) { return status(); }
dcgmReturn_t dcgmGroupDestroy(dcgmHandle_t handle, dcgmGpuGrp_t group) { note("destroy group"); return status(); }
dcgmReturn_t dcgmFieldGroupDestroy(dcgmHandle_t handle, dcgmFieldGrp_t fields) { note("destroy fields"); return status(); }

dcgmReturn_t dcgmConnect_v2(const char *address, dcgmConnectV2Params_t *parameters, dcgmHandle_t *handle) {
    note("connect %s unix=%u", address, parameters->addressIsUnixSocket);
    return attach(handle);
}

dcgmReturn_t dcgmGetAllSupportedDevices(dcgmHandle_t handle, unsigned ids[DCGM_MAX_NUM_DEVICES], int *count) {
    struct node node = load();
    *count = 0;
    for (int i = 0; i < node.count; i++)
        if (node.devices[i].group == DCGM_FE_GPU) ids[(*count)++] = node.devices[i].id;
    return status();
}

dcgmReturn_t dcgmGetGpuInstanceHierarchy(dcgmHandle_t handle, dcgmMigHierarchy_v2 *hierarchy) {
    struct node node = load();
    hierarchy->count = 0;
    for (int i = 0; i < node.count; i++) {
        struct device d = node.devices[i];
        if (d.group != DCGM_FE_GPU_I) continue;
        hierarchy->entityList[hierarchy->count++] = (dcgmMigHierarchyInfo_v2){
            {DCGM_FE_GPU_I, d.id}, {DCGM_FE_GPU, d.gpu}, {.nvmlInstanceId = d.number}};
        hierarchy->entityList[hierarchy->count++] = (dcgmMigHierarchyInfo_v2){
            {DCGM_FE_GPU_CI, d.id}, {DCGM_FE_GPU_I, d.id}, {.nvmlInstanceId = d.number}};
    }
    return status();
}

dcgmReturn_t dcgmGroupCreate(dcgmHandle_t handle, dcgmGroupType_t type, const char *name, dcgmGpuGrp_t *group) {
    *group = 2;
    member_count = 0;
    return status();
}

dcgmReturn_t dcgmGroupAddEntity(dcgmHandle_t handle, dcgmGpuGrp_t group, dcgm_field_entity_group_t kind, dcgm_field_eid_t id) {
    if (member_count == MAX) return DCGM_ST_MAX_LIMIT;
    members[member_count++] = (dcgmGroupEntityPair_t){kind, id};
    return status();
}

dcgmReturn_t dcgmFieldGroupCreate(dcgmHandle_t handle, int count, const unsigned short *ids, const char *name, dcgmFieldGrp_t *fields) {
    *fields = 3;
    return status();
}

dcgmReturn_t dcgmWatchFields(dcgmHandle_t handle, dcgmGpuGrp_t group, dcgmFieldGrp_t fields, long long microseconds, double age, int keep) {
    note("watch every %lld", microseconds);
    watching = 1;
    return status();
}

dcgmReturn_t dcgmUnwatchFields(dcgmHandle_t handle, dcgmGpuGrp_t group, dcgmFieldGrp_t fields) {
    note("unwatch");
    watching = 0;
    return status();
}

static struct device *find(struct node *node, int group, unsigned id) {
    for (int i = 0; i < node->count; i++)
        if (node->devices[i].group == group && node->devices[i].id == id) return &node->devices[i];
    return NULL;
}

static int is_watched(dcgmGroupEntityPair_t entity) {
    for (int i = 0; i < member_count; i++)
        if (members[i].entityGroupId == entity.entityGroupId && members[i].entityId == entity.entityId) return watching;
    return 0;
}

// A used figure of -14 stands for that status, "no data", beside a value of zero.
static void fill(dcgmFieldValue_v2 *value, struct device *d) {
    value->fieldType = DCGM_FT_INT64;
    switch (value->fieldId) {
    case 50:
    case 54:
        value->fieldType = DCGM_FT_STRING;
        strcpy(value->value.str, d->group != DCGM_FE_GPU ? DCGM_STR_BLANK : value->fieldId == 54 ? d->uuid : "Stand-in GPU");
        break;
    case 55: value->value.i64 = d->number; break;
    case 203: value->value.i64 = 40; break;
    case 251: value->value.i64 = d->free; break;
    case 252:
        if (d->used == DCGM_ST_NO_DATA) value->status = DCGM_ST_NO_DATA;
        else value->value.i64 = d->used;
        break;
    default: value->status = DCGM_ST_NOT_SUPPORTED;
    }
}

dcgmReturn_t dcgmEntitiesGetLatestValues(dcgmHandle_t handle, dcgmGroupEntityPair_t entities[], unsigned entity_count,
                                         unsigned short fields[], unsigned field_count, unsigned flags, dcgmFieldValue_v2 values[]) {
    struct node node = load();
    struct timeval now;
    gettimeofday(&now, NULL);
    for (unsigned e = 0; e < entity_count; e++) {
        struct device *d = find(&node, entities[e].entityGroupId, entities[e].entityId);
        for (unsigned f = 0; f < field_count; f++) {
            dcgmFieldValue_v2 *value = &values[e * field_count + f];
            *value = (dcgmFieldValue_v2){.entityGroupId = entities[e].entityGroupId, .entityId = entities[e].entityId,
                                         .fieldId = fields[f], .ts = (now.tv_sec - node.lag) * 1000000LL + now.tv_usec};
            if (d && is_watched(entities[e])) fill(value, d);
            else value->status = DCGM_ST_NOT_WATCHED;
        }
    }
    return status();
}

// NVML. Its handles point into the node as it stood at the last lookup.
static struct node nvml_node;

int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetGpuInstanceId(struct device *d, unsigned *id) { *id = d->number; return 0; }
int nvmlDeviceGetUUID(struct device *d, char *uuid, unsigned size) { snprintf(uuid, size, "%s", d->uuid); return 0; }

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(struct device *d, struct device **parent) {
    *parent = find(&nvml_node, DCGM_FE_GPU, d->gpu);
    return *parent ? 0 : 6;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, struct device **found) {
    nvml_node = load();
    for (int i = 0; i < nvml_node.count; i++) {
        *found = &nvml_node.devices[i];
        if (!strcmp((*found)->uuid, uuid)) return 0;
    }
    return 6;
}
