"""Jobs in containers. An *engine* (Docker or Apptainer) finds or builds an *image* from a *recipe*."""
