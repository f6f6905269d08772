/* SPDX-License-Identifier: MIT */
/* The extension module gputopo._core. python/gputopo/_core.pyi says what each function takes. */
#include "python/extension/handle.h"
#include "python/extension/hold.h"

#define CONSTANT(name)                \
	{                             \
#name, GPUTOPO_##name \
	}

static const struct {
	const char *name;
	long value;
} constants[] = {
	CONSTANT(DISCARD),     CONSTANT(DURABLE), CONSTANT(EXISTING), CONSTANT(KIND_DEVICE),
	CONSTANT(KIND_PINNED), CONSTANT(PACKED),  CONSTANT(READ),     CONSTANT(SHARED),
	CONSTANT(STRICT),      CONSTANT(WRITE),	  { NULL },
};

static bool add_type(PyObject *module, const char *name, PyObject *type)
{
	return type && PyObject_SetAttrString(module, name, type) == 0;
}

static bool fill(PyObject *module)
{
	PyMethodDef *const tables[] = { checkpoint_functions,
					device_functions,
					dlpack_functions,
					file_functions,
					handle_functions,
					hold_functions,
					memory_functions,
					region_functions,
					sleep_functions,
					transfer_functions,
					NULL };

	for (size_t i = 0; tables[i]; i++)
		if (PyModule_AddFunctions(module, tables[i]) < 0)
			return false;
	for (size_t i = 0; constants[i].name; i++)
		if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0)
			return false;
	return PyModule_AddStringConstant(module, "VERSION", gputopo_version()) == 0 &&
	       add_type(module, "Handle", handle_type_new()) &&
	       add_type(module, "Hold", hold_type_new()) &&
	       add_type(module, "Range", range_type_new());
}

/* Python chooses this name. NOLINTNEXTLINE(bugprone-reserved-identifier) */
__attribute__((visibility("default"))) PyObject *PyInit__core(void);

PyObject *PyInit__core(void) /* NOLINT(bugprone-reserved-identifier) */
{
	static PyModuleDef definition = { PyModuleDef_HEAD_INIT, "gputopo._core", NULL, -1 };
	PyObject *module = PyModule_Create(&definition);

	resources_init();
	if (module && !fill(module))
		Py_CLEAR(module);
	return module;
}
