from engines.training.recipe import Recipe


def test_from_scratch_defaults_do_not_override_explicit_values(tmp_path):
    recipe = Recipe(sets=[{"path": "a"}], cfsse_steps=0).resolve_paths(tmp_path).apply_from_scratch_defaults()
    assert recipe.cfsse_steps == 0
    assert recipe.cbunet_steps == 12000
