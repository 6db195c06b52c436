version: v2
lint:
  use:
    - STANDARD
    - COMMENT_SERVICE
    - COMMENT_RPC
    - COMMENT_MESSAGE
  except:
    # The service is inferscale.v1.Inspect.
    - SERVICE_SUFFIX
breaking:
  use:
    - FILE
