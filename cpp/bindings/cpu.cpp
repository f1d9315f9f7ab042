// A module of its own, which says which build of the extension this processor can load.
#include "base/cpu.hpp"

#include <Python.h>

#include <stdexcept>

PyMODINIT_FUNC PyInit__cpu() try {
  const char* const name = conjgrad::instruction_set().data();
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "_cpu", {}, -1, {}, {}, {}, {}, {}};
  PyObject* module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "ISA", name) < 0) Py_CLEAR(module);
  return module;
} catch (const std::invalid_argument& error) {
  return PyErr_Format(PyExc_ImportError, "%s", error.what());
}
