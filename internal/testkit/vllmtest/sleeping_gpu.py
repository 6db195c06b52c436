"""A platform for vLLM whose model only sleeps. The API server, scheduler, caches and metrics stay vLLM's own."""

import json
import os
import time

import torch
from vllm.platforms.interface import Platform, PlatformEnum

BLOCK_TOKENS = 16
# Token 2 would end the reply.
ANY_WORD = 3


class SleepingPlatform(Platform):
    _enum = PlatformEnum.OOT
    device_name = "cpu"
    device_type = "cpu"

    @classmethod
    def check_and_update_config(cls, vllm_config):
        vllm_config.cache_config.block_size = BLOCK_TOKENS
        vllm_config.parallel_config.worker_cls = f"{__name__}.SleepingWorker"

    supports_v1 = classmethod(lambda cls, model_config: True)
    is_async_output_supported = classmethod(lambda cls, enforce_eager: False)
    is_pin_memory_available = classmethod(lambda cls: False)
    get_device_name = classmethod(lambda cls, device_id=0: "sleeping")
    get_device_total_memory = classmethod(lambda cls, device_id=0: 2**35)


class SleepingWorker:
    """Reads its costs from SLEEPING_GPU, which is vllmtest.GPU as JSON, and stands still while HANG_FILE exists."""

    def __init__(self, vllm_config, **_):
        self.vllm_config = vllm_config
        self.gpu = json.loads(os.environ["SLEEPING_GPU"])
        # The tokens that each request has so far. It gets another in the step that computes the last of them.
        self.lengths = {}

    def nothing(self, *_):
        pass

    init_device = load_model = initialize_cache = initialize_from_config = nothing
    compile_or_warm_up_model = check_health = shutdown = nothing

    def get_supported_tasks(self):
        return ("generate",)

    def get_kv_cache_spec(self):
        from vllm.v1.kv_cache_interface import FullAttentionSpec

        layer = FullAttentionSpec(block_size=BLOCK_TOKENS, num_kv_heads=1, head_size=8, dtype=torch.float16, use_mla=False)
        return {"layer": layer}

    def determine_available_memory(self):
        return self.gpu["CacheTokens"] // BLOCK_TOKENS * self.get_kv_cache_spec()["layer"].page_size_bytes

    def execute_model(self, step):
        from vllm.v1.outputs import ModelRunnerOutput

        while os.path.exists(os.environ["HANG_FILE"]):
            time.sleep(0.1)
        for request in step.finished_req_ids:
            self.lengths.pop(request, None)
        known = step.scheduled_cached_reqs
        computed = dict(zip(known.req_ids, known.num_computed_tokens))
        for new in step.scheduled_new_reqs:
            self.lengths[new.req_id] = len(new.prompt_token_ids)
            computed[new.req_id] = new.num_computed_tokens

        sampled, nanoseconds = {}, self.gpu["Step"]
        for request, tokens in step.num_scheduled_tokens.items():
            nanoseconds += self.gpu["OutputToken"] if tokens == 1 else tokens * self.gpu["PromptToken"]
            sampled[request] = []
            if computed[request] + tokens >= self.lengths[request]:
                sampled[request] = [ANY_WORD]
                self.lengths[request] += 1
        if sampled:
            time.sleep(nanoseconds / 1e9)
        return ModelRunnerOutput(
            req_ids=list(sampled),
            req_id_to_index={request: index for index, request in enumerate(sampled)},
            sampled_token_ids=list(sampled.values()),
            logprobs=None,
            prompt_logprobs_dict={},
            pooler_output=[],
        )
